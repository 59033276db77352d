-- Times come from the database's clock, so that readers and pruners on different hosts agree.
INSERT INTO pins
SELECT {pin_id:String}, {snapshot_id:String}, {purpose:String}, now(),
    if({seconds:UInt32} = 0, toDateTime(0), now() + {seconds:UInt32}), {released:Bool}, {version:UInt64}
