-- PostgreSQL.
CREATE TABLE accounts (
  address text COLLATE "C" PRIMARY KEY,
  nonce numeric(20) NOT NULL,
  balance numeric(78) NOT NULL,
  code_hash text COLLATE "C" NOT NULL,
  storage_root text COLLATE "C" NOT NULL,
  "exists" boolean NOT NULL,
  -- 'complete': a slot without a row is zero. 'partial': it is unknown.
  storage text NOT NULL
)
