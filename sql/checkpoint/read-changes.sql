-- The storage changes of some blocks, oldest first.
SELECT number, storage
FROM state_blocks
WHERE number BETWEEN {first:UInt64} AND {last:UInt64} AND notEmpty(storage)
ORDER BY number
FORMAT RowBinary
