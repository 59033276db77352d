-- PostgreSQL. Writes slots, and deletes those that have no value.
WITH given AS (
  SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) AS given (address, hashed_slot, slot, value)
), deleted AS (
  DELETE FROM storage USING given
  WHERE given.value IS NULL AND storage.address = given.address AND storage.hashed_slot = given.hashed_slot
)
INSERT INTO storage (address, hashed_slot, slot, value) SELECT * FROM given WHERE value IS NOT NULL
ON CONFLICT (address, hashed_slot) DO UPDATE SET slot = excluded.slot, value = excluded.value
