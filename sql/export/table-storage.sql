-- PostgreSQL. Hex is lower case, and "C" sorts it as the trie does.
CREATE TABLE storage (
  address text COLLATE "C",
  hashed_slot text COLLATE "C",
  -- Null where only the hash is known.
  slot text COLLATE "C",
  value text COLLATE "C" NOT NULL,
  PRIMARY KEY (address, hashed_slot)
)
