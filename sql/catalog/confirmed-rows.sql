-- Continues the stamp on a server. A replica lists a part before a quorum has it, but reads it only afterwards.
-- These counts follow what can be read, and take no data either.
UNION ALL SELECT 'confirmed checkpoints', count(), 0 FROM checkpoints
UNION ALL SELECT 'confirmed orphans', count(), 0 FROM orphans
UNION ALL SELECT 'confirmed prune_marks', count(), 0 FROM prune_marks
