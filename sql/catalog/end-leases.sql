-- Ends the leases of some checkpoints early, and leaves their pins. `released` is 2 for such a lease.
-- It takes the highest version there is, so that neither a renewal nor its holder's release replaces it.
INSERT INTO pins
SELECT pin_id, snapshot_id, purpose, created_at, expires_at, 2, bitNot(toUInt64(0))
FROM pins FINAL
WHERE snapshot_id IN {ids:Array(String)} AND expires_at != toDateTime(0) AND NOT released
