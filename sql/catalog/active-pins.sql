-- Pins and unexpired leases: all of them, or the one with the given id.
SELECT
    pin_id,
    snapshot_id,
    purpose,
    formatDateTime(p.created_at, '%FT%TZ') AS created_at,
    if(p.expires_at = toDateTime(0), NULL, formatDateTime(p.expires_at, '%FT%TZ')) AS expires_at
FROM pins AS p FINAL
WHERE ({pin_id:String} = '' OR pin_id = {pin_id:String})
    AND NOT released
    AND (p.expires_at = toDateTime(0) OR p.expires_at > now())
ORDER BY p.created_at, pin_id
