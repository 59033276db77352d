-- Adds a checkpoint's row, unless it is there or the checkpoint that it builds on is gone.
-- Only checkpoints of one block are ordered by `sequence`.
INSERT INTO checkpoints
SELECT snapshot_id, chain_id, number, hash, (SELECT max(sequence) + 1 FROM checkpoints WHERE number = {number:UInt64}),
    run_ids, accounts, layers, manifest, proofs
FROM input('snapshot_id String, chain_id UInt64, number UInt64, hash String, run_ids Array(String), accounts String,
    layers Array(String), manifest String, proofs String')
WHERE (
    SELECT countIf(snapshot_id = {id:String}) = 0 AND ({base:String} = '' OR countIf(snapshot_id = {base:String}) > 0)
    FROM checkpoints
    WHERE number IN ({number:UInt64}, {base_number:UInt64})
)
FORMAT JSONEachRow