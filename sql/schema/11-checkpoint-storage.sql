-- A checkpoint's storage for SQL users: SELECT * FROM checkpoint_storage(snapshot_id = '...', address = '0x...').
-- The id may be a prefix or `latest`.
-- It throws for an unknown checkpoint, an untracked or partial account or missing rows, which must never read as empty.
CREATE VIEW IF NOT EXISTS checkpoint_storage AS
SELECT
    concat('0x', lower(hex(key))) AS hashed_slot,
    if(known, concat('0x', lower(hex(preimage))), NULL) AS slot,
    concat('0x', lower(hex(newest))) AS value
FROM
(
    WITH
        toFixedString(unhex(substring({address:String}, 3)), 20) AS owner,
        lower(trim({snapshot_id:String})) AS wanted,
        (
            SELECT if(
                throwIf(count() = 0, 'No live checkpoint has this snapshot_id.')
                    OR throwIf(count() > 1 AND wanted != 'latest', 'Several checkpoints begin with this snapshot_id.'),
                '',
                argMax(manifest, (number, sequence))
            )
            FROM
            (
                SELECT manifest, number, sequence
                FROM live_checkpoints
                WHERE (wanted = 'latest' AND NOT orphaned) OR (wanted != '' AND startsWith(snapshot_id, wanted))
                ORDER BY number DESC, sequence DESC
                LIMIT 2
            )
        ) AS chosen,
        JSONExtract(assumeNotNull(chosen), 'packs', 'accounts', 'Array(Tuple(id String, rows UInt64))') AS entry_packs,
        arrayMap(entry_pack -> entry_pack.1, entry_packs) AS pack_ids,
        (
            SELECT JSONExtract(
                multiIf(
                    throwIf(count() != arraySum(entry_pack -> entry_pack.2, entry_packs),
                        'The checkpoint is damaged: rows are missing.'), '',
                    throwIf(countIf(key = JSONExtractString(assumeNotNull(chosen), 'accounts')
                        AND position(value, concat('"', lower({address:String}), '"')) > 0) = 0,
                        'No live checkpoint has this snapshot_id and address.'), '',
                    throwIf(JSONExtractString(
                        argMaxIf(value, indexOf(pack_ids, pack), key = lower({address:String})) AS entry, 'storage'
                    ) != 'complete', 'untracked_slot: the account is partial, so a slot that is not listed would not be zero.'), '',
                    entry
                ),
                'layers', 'Array(Tuple(id String, rows UInt64))'
            )
            FROM packs
            WHERE has(pack_ids, pack)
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
