-- PostgreSQL. The tables of `db_out`: each block's net changes, as a provider reports them. Nothing here is proven.
-- Rows are only ever inserted. Hex is lower case.

CREATE TABLE IF NOT EXISTS block_headers (
  block_number bigint PRIMARY KEY,
  hash text NOT NULL,
  parent_hash text NOT NULL,
  state_root text NOT NULL,
  -- Unix seconds.
  block_time bigint NOT NULL
);

-- A deletion empties the account. Other rows of the same block come after it.
CREATE TABLE IF NOT EXISTS account_deletions (
  address text,
  block_number bigint,
  PRIMARY KEY (address, block_number)
);

-- A value of zero clears the slot.
CREATE TABLE IF NOT EXISTS storage_changes (
  address text,
  slot text,
  block_number bigint,
  value text NOT NULL,
  PRIMARY KEY (address, slot, block_number)
);

-- A balance or a nonce is null where the block does not show its final value.
CREATE TABLE IF NOT EXISTS balance_changes (
  address text,
  block_number bigint,
  balance numeric(78),
  PRIMARY KEY (address, block_number)
);

CREATE TABLE IF NOT EXISTS nonce_changes (
  address text,
  block_number bigint,
  nonce numeric(20),
  PRIMARY KEY (address, block_number)
);

CREATE TABLE IF NOT EXISTS code_changes (
  address text,
  block_number bigint,
  code text NOT NULL,
  PRIMARY KEY (address, block_number)
);

-- The slots that are not zero now, among those written since the sink's first block.
CREATE OR REPLACE VIEW written_storage AS
SELECT address, slot, value, block_number
FROM (
  SELECT DISTINCT ON (address, slot) * FROM storage_changes ORDER BY address, slot, block_number DESC
) AS newest
WHERE value <> '0x' || repeat('0', 64) AND NOT EXISTS (
  SELECT FROM account_deletions AS later WHERE later.address = newest.address AND later.block_number > newest.block_number
);
