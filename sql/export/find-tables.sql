-- PostgreSQL. What has one of the mirror's names ($1) in its schema ($2) or, if that was not chosen ($3), anywhere on the
-- search path, where a new table could hide it.
SELECT relname AS name, nspname AS schema, obj_description(pg_class.oid, 'pg_class') AS mark
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relname = ANY ($1) AND (nspname = $2 OR ($3 AND nspname = ANY (current_schemas(false))))
ORDER BY relname
