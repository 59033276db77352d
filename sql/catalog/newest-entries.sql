-- The live checkpoints from one block on, in no order, and a sum over all live ones as `weightOf` takes it.
SELECT
    groupArrayIf(
        CAST((snapshot_id, chain_id, number, hash, sequence, orphaned),
            'Tuple(snapshot_id String, chain_id UInt64, number UInt64, hash String, sequence UInt64, orphaned Bool)'),
        number >= {first:UInt64}
    ) AS newest,
    sum(toUInt64(reinterpretAsUInt32(reverse(unhex(substring(snapshot_id, 1, 8))))) * (1 + orphaned)) AS total
FROM live_checkpoints
SETTINGS output_format_json_named_tuples_as_objects = 1
