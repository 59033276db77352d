-- Single JSON records by name: schema_version, owner, run, floor, floor_claim, activity, sync, logs and logs_claim.
-- The greatest version is current.
CREATE TABLE IF NOT EXISTS meta
(
    key String,
    value String,
    version UInt64
)
ENGINE = ReplacingMergeTree(version)
ORDER BY key
