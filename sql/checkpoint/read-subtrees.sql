-- An account's table of subtree records as of the top of a stack of layers.
SELECT argMax(record, indexOf({layers:Array(String)}, layer))
FROM subtrees
WHERE layer IN {layers:Array(String)} AND address = toFixedString(unhex({address:String}), 20)
GROUP BY bucket
ORDER BY bucket
-- Choosing a PREWHERE would look at every layer of the table.
SETTINGS optimize_move_to_prewhere = 0
FORMAT RawBLOB
