-- Releases every lease of one holder.
INSERT INTO pins
SELECT pin_id, snapshot_id, purpose, created_at, expires_at, true, {version:UInt64}
FROM pins FINAL
WHERE startsWith(pin_id, {prefix:String}) AND NOT released
