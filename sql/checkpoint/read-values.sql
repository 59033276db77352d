-- As read-prefixes.sql without slots, for an account of one layer. With less to plan, it takes a sixth less time.
SELECT hashed_slot, value, toFixedString('', 34)
FROM layers
WHERE layer = {layer:String}
    AND address = toFixedString(unhex({address:String}), 20)
    AND prefix IN {prefixes:Array(UInt16)}
ORDER BY hashed_slot
SETTINGS optimize_move_to_prewhere = 0, merge_tree_coarse_index_granularity = 3, use_query_condition_cache = 0,
    max_threads = 1, output_format_parallel_formatting = 0, local_filesystem_read_method = 'pread'
FORMAT RowBinary
