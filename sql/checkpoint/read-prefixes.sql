-- The rows under a few scattered prefixes of an account, as read-layers.sql gives them. Without `slots`, none has its slot.
-- Planning and the search of the index are most of its cost, so it has no condition to spare, and threads would only add to it.
SELECT hashed_slot, value, if({slots:Bool}, (slot, slot_known), (toFixedString('', 32), 0)),
    transform(layer, {layers:Array(String)}, {places:Array(UInt8)}, 0)
FROM layers
WHERE layer IN {layers:Array(String)}
    AND address = toFixedString(unhex({address:String}), 20)
    AND prefix IN {prefixes:Array(UInt16)}
ORDER BY hashed_slot
SETTINGS optimize_move_to_prewhere = 0, merge_tree_coarse_index_granularity = 3, use_query_condition_cache = 0,
    max_threads = 1, output_format_parallel_formatting = 0, local_filesystem_read_method = 'pread'
FORMAT RowBinary
