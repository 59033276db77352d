-- The ids of live_checkpoints. Unlike that view, this opens no checkpoint's part, so it stays quick with thousands.
WITH stored AS (SELECT snapshot_id FROM checkpoints GROUP BY snapshot_id)
SELECT snapshot_id, toBool(snapshot_id IN (SELECT snapshot_id FROM orphans)) AS orphaned
FROM stored
WHERE snapshot_id NOT IN (SELECT snapshot_id FROM prune_marks WHERE state = 'retired' AND snapshot_id IN stored)
-- Pushed down, the filter would make it read the parts after all.
SETTINGS query_plan_filter_push_down = 0
