INSERT INTO layers (layer, address, hashed_slot, value, slot, slot_known)
SELECT {layer:String}, toFixedString(unhex({address:String}), 20), hashed_slot, value, slot, slot_known
FROM input('hashed_slot FixedString(32), value FixedString(32), slot FixedString(32), slot_known UInt8')
FORMAT RowBinary
