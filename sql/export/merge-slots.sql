-- PostgreSQL. Makes the slots of the accounts $1 those of `staged`, and counts the rows that had to change.
WITH differing AS (
  SELECT address, hashed_slot, staged.slot, staged.value
  FROM (SELECT address, hashed_slot, slot, value FROM storage WHERE address = ANY ($1)) AS held
  FULL JOIN staged USING (address, hashed_slot)
  WHERE (held.slot, held.value) IS DISTINCT FROM (staged.slot, staged.value)
), deleted AS (
  DELETE FROM storage USING differing
  WHERE differing.value IS NULL AND storage.address = differing.address AND storage.hashed_slot = differing.hashed_slot
), written AS (
  INSERT INTO storage (address, hashed_slot, slot, value) SELECT * FROM differing WHERE value IS NOT NULL
  ON CONFLICT (address, hashed_slot) DO UPDATE SET slot = excluded.slot, value = excluded.value
)
SELECT count(*)::float8 AS count FROM differing
