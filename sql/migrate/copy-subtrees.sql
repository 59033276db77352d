-- Copies the subtree records of some layers, as one part. A layer that has any was copied before.
INSERT INTO subtrees (layer, address, bucket, record)
SELECT layer, address, bucket, record
FROM subtrees_v1
WHERE layer IN {layers:Array(String)}
    AND layer NOT IN (SELECT DISTINCT layer FROM subtrees WHERE layer IN {layers:Array(String)})
