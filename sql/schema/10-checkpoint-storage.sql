-- A checkpoint's storage for SQL users: SELECT * FROM checkpoint_storage(snapshot_id = '...', address = '0x...').
-- It throws for an unknown checkpoint, an untracked account or missing rows, which must never read as empty.
CREATE VIEW IF NOT EXISTS checkpoint_storage AS
SELECT
    concat('0x', lower(hex(key))) AS hashed_slot,
    if(known, concat('0x', lower(hex(preimage))), NULL) AS slot,
    concat('0x', lower(hex(newest))) AS value
FROM
(
    WITH
        toFixedString(unhex(substring({address:String}, 3)), 20) AS owner,
        (
            SELECT if(
                throwIf(count() = 0, 'No live checkpoint has this snapshot_id and address.'),
                [],
                any(JSONExtract(account, 'layers', 'Array(Tuple(id String, rows UInt64))'))
            )
            FROM live_checkpoints
            ARRAY JOIN JSONExtractArrayRaw(manifest, 'accounts') AS account
            WHERE snapshot_id = {snapshot_id:String} AND JSONExtractString(account, 'address') = lower({address:String})
        ) AS shares,
        arrayMap(share -> share.1, shares) AS stack,
        (
            SELECT throwIf(count() != arraySum(share -> share.2, shares), 'The checkpoint is damaged: rows are missing.')
            FROM layers
            WHERE has(stack, layer) AND address = owner
        ) AS damaged
    SELECT
        hashed_slot AS key,
        argMax(value, indexOf(stack, layer)) AS newest,
        max(slot) AS preimage,
        max(slot_known) AS known
    FROM layers
    WHERE has(stack, layer) AND address = owner AND NOT damaged
    GROUP BY key
    HAVING newest != toFixedString('', 32)
)
