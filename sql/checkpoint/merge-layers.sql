-- Merges, for each account, the given layers into one. The `part_` arrays pair addresses with layers, oldest first.
-- An unknown slot is stored as zeros, so the maximum keeps the slot if any layer knows it. One pass takes a range of prefixes.
INSERT INTO layers (layer, address, hashed_slot, value, slot, slot_known, own)
SELECT {layer:String}, address, hashed_slot, toFixedString(reinterpretAsFixedString(newest), 32),
    toFixedString(reinterpretAsFixedString(preimage), 32), known, {own:String}
FROM
(
    SELECT address, hashed_slot, argMax(reinterpretAsUInt256(value), position) AS newest,
        max(reinterpretAsUInt256(slot)) AS preimage, max(slot_known) AS known
    FROM
    (
        SELECT toString(layer) AS part_layer, address, hashed_slot, value, slot, slot_known
        FROM {source:Identifier}.layers
        WHERE layer IN {part_layers:Array(String)} AND prefix BETWEEN {low:UInt16} AND {high:UInt16}
            AND address IN (SELECT toFixedString(unhex(arrayJoin({part_addresses:Array(String)})), 20))
    ) AS stored
    INNER JOIN
    (
        SELECT toFixedString(unhex(part_address), 20) AS address, part_layer, position
        FROM (SELECT {part_addresses:Array(String)} AS addresses, {part_layers:Array(String)} AS ids)
        ARRAY JOIN addresses AS part_address, ids AS part_layer, arrayEnumerate(ids) AS position
    ) AS chosen USING (address, part_layer)
    GROUP BY address, hashed_slot
)
WHERE newest != 0 OR address IN (SELECT toFixedString(unhex(arrayJoin({inheriting:Array(String)})), 20))
