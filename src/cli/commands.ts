/** Every command and its summary, under its heading in `--help`. Each is defined by its file in commands/. */
export const COMMAND_GROUPS = {
  'Everyday commands:': {
    track: 'Prove all that a call needs, or an account, and keep it from now on',
    sync: 'Bring what is tracked to a new checkpoint, once or following the chain',
    status: "Show the run's position and the newest checkpoint",
    list: 'List the checkpoints, newest first',
    show: 'Show a checkpoint, or one of its accounts',
    call: 'Run a contract call on a checkpoint',
    serve: 'Answer JSON-RPC from checkpoints or an export',
    export: 'Write a checkpoint out',
  },
  'Choosing accounts:': {
    discover: "List a factory's children, for --accounts @FILE",
    untrack: 'Stop tracking an account, and forget the calls to it',
  },
  'Reading and checking:': {
    changes: 'List the fields and slots that differ between two checkpoints',
    page: "Read a page of an account's storage",
    verify: 'Rehash everything that a checkpoint stores',
    'verify-export': 'Check a portable export, with no database or network',
    'import-export': 'Verify a portable export and publish it under a new id',
  },
  'Building a checkpoint step by step:': {
    'capture-proofs': 'Save a checked header, account proofs and code',
    ingest: "Stream the accounts' changes into the database, one block per row",
    checkpoint: 'Fold the stored blocks, verify them against proofs, and publish',
    'bootstrap-replay': 'Make a long first replay in bounded space',
    'compact-bootstrap': "Fold a first replay's history into private layers",
    rewind: "Drop a stopped run's blocks above a given one",
  },
  'Keeping and pruning:': {
    pin: 'Keep a checkpoint from being pruned',
    pins: 'List the pins and leases',
    unpin: 'Release a pin',
    'retention-plan': 'Show what prune-checkpoints would remove',
    'prune-checkpoints': 'Remove old checkpoints and failed builds',
    'source-retention-plan': 'Show what prune-source would remove',
    'prune-source': 'Remove block history that checkpoints cover',
  },
  'Disk and database:': {
    'capacity-report': 'Show disk use against the budget',
    'capacity-run': "Run a command and record the disk's peak",
    mirror: 'Keep tables in PostgreSQL equal to the newest checkpoint',
    db: 'Manage the embedded ClickHouse',
    sql: 'Run a query',
  },
};
