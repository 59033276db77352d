-- Copies a range of prefixes of some layers, as one part. A layer that has rows in that range was copied before.
INSERT INTO layers (layer, address, hashed_slot, value, slot, slot_known, own)
SELECT layer, address, hashed_slot, value, slot, slot_known, {own:String}
FROM layers_v1
WHERE layer IN {layers:Array(String)} AND prefix BETWEEN {low:UInt16} AND {high:UInt16}
    AND layer NOT IN (
        SELECT DISTINCT layer FROM layers
        WHERE layer IN {layers:Array(String)} AND prefix BETWEEN {low:UInt16} AND {high:UInt16}
    )
