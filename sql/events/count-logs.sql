-- In a range of blocks: the blocks that were searched, the logs of some accounts that were found, and those that are there now.
-- A row may have been written twice.
WITH
    wanted AS (SELECT toFixedString(unhex(substring(arrayJoin({addresses:Array(String)}), 3)), 20)),
    (block_number BETWEEN {from:UInt64} AND {to:UInt64}
        AND (branch = length({ends:Array(Int64)}) OR block_number <= {ends:Array(Int64)}[branch + 1])) AS is_in_range
SELECT 'blocks' AS kind, groupBitmap(block_number) AS total FROM log_blocks WHERE is_in_range
UNION ALL
SELECT 'found', sum(found) FROM (
    SELECT any(logged) AS found FROM log_blocks ARRAY JOIN emitters AS emitter, counts AS logged
    WHERE is_in_range AND emitter IN wanted GROUP BY block_number, emitter
)
UNION ALL
SELECT 'stored', sum(stored) FROM (
    SELECT uniqExact(log_index) AS stored FROM logs WHERE is_in_range AND address IN wanted GROUP BY block_number
)
