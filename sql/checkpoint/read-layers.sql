-- Rows of an account's layers in trie order, each a leaf record followed by its layer's place in the stack.
-- For a single layer that place is a constant, which saves a fifth of the read. Threads would add a third to its work.
SELECT hashed_slot, value, slot, slot_known,
    toUInt8(if(length({layers:Array(String)}) = 1, 1, indexOf({layers:Array(String)}, layer)))
FROM layers
WHERE layer IN {layers:Array(String)}
    AND address = toFixedString(unhex({address:String}), 20)
    AND prefix BETWEEN {low:UInt16} AND {high:UInt16}
    AND (empty({prefixes:Array(UInt16)}) OR prefix IN {prefixes:Array(UInt16)})
    AND (empty({buckets:Array(UInt16)}) OR has({buckets:Array(UInt16)}, intDiv(prefix, {width:UInt32})))
ORDER BY address, prefix, hashed_slot
SETTINGS optimize_move_to_prewhere = 0, max_threads = 1, output_format_parallel_formatting = 0, local_filesystem_read_method = 'pread'
FORMAT RowBinary
