-- Adds a checkpoint's row, unless it has a base and that is gone.
INSERT INTO checkpoints
SELECT *
FROM input('snapshot_id String, chain_id UInt64, number UInt64, hash String, sequence UInt64, run_ids Array(String),
    accounts Array(String), layers Array(String), manifest String, proofs String')
WHERE {base:String} = '' OR (SELECT count() FROM checkpoints WHERE snapshot_id = {base:String}) > 0
FORMAT JSONEachRow