-- Of the stored blocks in a range: the lowest, the first that does not follow the row before it, and the highest.
-- A repeat of a row is no break.
SELECT
    role,
    number,
    concat('0x', lower(hex(block_hash))) AS hash,
    concat('0x', lower(hex(parent_hash))) AS parentHash,
    previous_number,
    concat('0x', lower(hex(before_hash))) AS previous_hash
FROM
(
    SELECT if(previous_number IS NULL, 'lowest', 'break') AS role, *
    FROM
    (
        SELECT
            number,
            hash AS block_hash,
            parent_hash,
            lagInFrame(toNullable(number)) OVER pair AS previous_number,
            lagInFrame(hash) OVER pair AS before_hash
        FROM state_blocks
        WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
        WINDOW pair AS (ORDER BY number, hash ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
    )
    WHERE previous_number IS NULL
        OR NOT (number = previous_number + 1 AND parent_hash = before_hash OR number = previous_number AND block_hash = before_hash)
    ORDER BY number, block_hash
    LIMIT 2

    UNION ALL

    SELECT 'highest', number, hash, parent_hash, NULL, hash
    FROM state_blocks
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
    ORDER BY number DESC
    LIMIT 1
)
