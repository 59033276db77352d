-- Pins and leases. The greatest version is current. A pin has `expires_at` 0 and lasts until it is released.
CREATE TABLE IF NOT EXISTS pins
(
    pin_id String,
    snapshot_id String,
    purpose String,
    created_at DateTime('UTC'),
    expires_at DateTime('UTC'),
    released UInt8,
    version UInt64
)
ENGINE = ReplacingMergeTree(version)
ORDER BY pin_id
TTL expires_at + INTERVAL 1 DAY WHERE expires_at != toDateTime(0)
