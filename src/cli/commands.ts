/** Every command, with its summary. Each is defined in the file of its name under commands/. */
export const COMMANDS = {
  'capture-proofs': 'Save a checked header, account proofs and code',
  ingest: "Stream the accounts' changes into the database, one block per row",
  rewind: "Drop a stopped run's blocks above a given one",
  checkpoint: 'Fold the stored blocks, verify them against proofs, and publish',
  list: 'List the checkpoints, newest first',
  show: 'Show a checkpoint, or one of its accounts',
  verify: 'Rehash everything that a checkpoint stores',
  status: "Show the run's position and the newest checkpoint",
  export: 'Write a checkpoint out',
  'verify-export': 'Check a portable export, with no database or network',
  pin: 'Keep a checkpoint from being pruned',
  pins: 'List the pins and leases',
  page: "Read a page of an account's storage",
  unpin: 'Release a pin',
  db: 'Manage the embedded ClickHouse',
  sql: 'Run a query',
} as const;
