-- `retired` takes the highest version there is, so that nothing replaces it.
-- It needs the mark to stand: while the pruner was frozen, a successor may have cleared it and a reader pinned.
INSERT INTO prune_marks (number, snapshot_id, state, version)
SELECT block, id, {state:String},
    if({state:String} = 'retired', bitNot(toUInt64(0)), (
        SELECT max(version) + 1 FROM prune_marks WHERE number IN {numbers:Array(UInt64)} AND state != 'retired'
    ))
FROM (SELECT {ids:Array(String)} AS ids, {numbers:Array(UInt64)} AS blocks)
ARRAY JOIN ids AS id, blocks AS block
WHERE {state:String} != 'retired'
    OR id IN (SELECT snapshot_id FROM prune_marks FINAL WHERE number IN {numbers:Array(UInt64)} AND state = 'marked')
