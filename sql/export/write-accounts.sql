-- PostgreSQL. $1 is a JSON list of rows.
INSERT INTO accounts (address, nonce, balance, code_hash, storage_root, "exists", storage)
SELECT address, nonce, balance, code_hash, storage_root, "exists", storage FROM json_populate_recordset(NULL::accounts, $1)
ON CONFLICT (address) DO UPDATE SET nonce = excluded.nonce, balance = excluded.balance, code_hash = excluded.code_hash,
  storage_root = excluded.storage_root, "exists" = excluded."exists", storage = excluded.storage
