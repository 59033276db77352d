-- The marks that are neither cleared nor retired. The inner query keeps FINAL away from the rest of the table.
SELECT snapshot_id, number
FROM prune_marks FINAL
WHERE state = 'marked' AND number IN (SELECT number FROM prune_marks WHERE state = 'marked')
