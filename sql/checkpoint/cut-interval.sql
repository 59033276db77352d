-- Cuts an interval of blocks into pieces with about `most` storage changes each. The rows of one block stay together.
SELECT min(number) AS first, max(number) AS last
FROM
(
    SELECT number, sum(length(storage)) OVER (ORDER BY number) AS changes
    FROM state_blocks
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64} AND notEmpty(storage)
)
GROUP BY intDiv(changes, {most:UInt32})
ORDER BY first
