-- The first stored block that does not follow the row before it. A repeat of that row is no break.
SELECT
    number,
    lower(hex(hash)) AS block_hash,
    lower(hex(parent_hash)) AS block_parent,
    previous_number,
    lower(hex(previous_hash)) AS previous_block_hash
FROM
(
    SELECT
        number,
        hash,
        parent_hash,
        lagInFrame(toNullable(number)) OVER pair AS previous_number,
        lagInFrame(hash) OVER pair AS previous_hash
    FROM state_blocks
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
    WINDOW pair AS (ORDER BY number, hash ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
)
WHERE previous_number IS NOT NULL
    AND NOT (number = previous_number + 1 AND parent_hash = previous_hash)
    AND NOT (number = previous_number AND hash = previous_hash)
ORDER BY number
LIMIT 1
