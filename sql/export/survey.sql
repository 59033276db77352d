-- PostgreSQL. Each address that has a row, with its slots counted.
SELECT address, nonce, balance, code_hash, storage_root, "exists", accounts.storage,
  coalesce(slot_count, 0) AS slot_count, coalesce(unknown_slot_count, 0) AS unknown_slot_count
FROM accounts
FULL JOIN (
  SELECT address, count(*)::float8 AS slot_count, (count(*) - count(slot))::float8 AS unknown_slot_count
  FROM storage GROUP BY address
) AS counted USING (address)
ORDER BY address
