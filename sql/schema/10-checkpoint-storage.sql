-- A checkpoint's storage for SQL users: SELECT * FROM checkpoint_storage(snapshot_id = '...', address = '0x...').
-- It throws for an unknown checkpoint or an untracked account, which must never read as empty.
CREATE VIEW IF NOT EXISTS checkpoint_storage AS
SELECT
    concat('0x', lower(hex(key))) AS hashed_slot,
    if(known, concat('0x', lower(hex(preimage))), NULL) AS slot,
    concat('0x', lower(hex(newest))) AS value
FROM
(
    WITH (
        SELECT if(
            throwIf(count() = 0, 'No live checkpoint has this snapshot_id and address.'),
            [],
            any(arrayMap(entry -> JSONExtractString(entry, 'id'), JSONExtractArrayRaw(account, 'layers')))
        )
        FROM live_checkpoints
        ARRAY JOIN JSONExtractArrayRaw(manifest, 'accounts') AS account
        WHERE snapshot_id = {snapshot_id:String} AND JSONExtractString(account, 'address') = lower({address:String})
    ) AS stack
    SELECT
        hashed_slot AS key,
        argMax(value, indexOf(stack, layer)) AS newest,
        max(slot) AS preimage,
        max(slot_known) AS known
    FROM layers
    WHERE has(stack, layer) AND address = toFixedString(unhex(substring({address:String}, 3)), 20)
    GROUP BY key
    HAVING newest != toFixedString('', 32)
)
