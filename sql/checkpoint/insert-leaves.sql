-- Each input row is an account with some of its leaf records, which are sent as they lie in memory.
INSERT INTO layers (layer, address, hashed_slot, value, slot, slot_known, own)
SELECT {layer:String}, address, leaf.1, leaf.2, leaf.3, leaf.4, {own:String}
FROM input('address FixedString(20), leaves Array(Tuple(FixedString(32), FixedString(32), FixedString(32), UInt8))')
ARRAY JOIN leaves AS leaf
FORMAT RowBinary
