-- PostgreSQL.
CREATE TABLE code (
  code_hash text COLLATE "C" PRIMARY KEY,
  code text NOT NULL
)
