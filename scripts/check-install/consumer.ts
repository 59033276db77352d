// The main job through the installed library: node consumer.js RPC TOKEN CREATION_BLOCK HOLDER
import {
  type Checkpoint,
  captureProofs,
  createCheckpoint,
  ingest,
  normalizeAccounts,
  openRpc,
  openSource,
  openState,
  openStore,
  parseAddress,
  resolveChain,
  verifyExport,
  writeExport,
} from 'evm-state';
import { createPublicClient, erc20Abi } from 'viem';

const [rpc = '', token = '', creation = '', holder = ''] = process.argv.slice(2);
const accounts = normalizeAccounts([token]);
const chain = resolveChain(31337, 0);
const store = openStore({ database: 'library' });

const bundle = await captureProofs(openRpc(rpc), { accounts });
const source = await openSource({ name: 'rpc', rpc }, chain);
await ingest(store, { chain, accounts, source, startBlock: Number(creation), stopBlock: bundle.header.number + 1 });
const checkpoint: Checkpoint = await createCheckpoint(store, { bundle });
await writeExport(store, checkpoint.snapshot_id, 'library export');
await store.close();

const { state_checksum } = await verifyExport('library export');
await using state = await openState('library export');
const balance: bigint = await createPublicClient({ transport: state.transport }).readContract({
  address: parseAddress(token),
  abi: erc20Abi,
  functionName: 'balanceOf',
  args: [parseAddress(holder)],
});
console.log(JSON.stringify({ state_checksum, balance: String(balance) }));

// @ts-expect-error This compiles only if the package's types are missing.
export const mistyped: string = state.header.number;

// The types that 0.1.0 exported.
export type {
  AccountState,
  Address,
  BootstrapOptions,
  Chain,
  Change,
  Checkpoint,
  CheckpointOptions,
  Discovered,
  DiscoverOptions,
  FollowOptions,
  Hash,
  Hex,
  IngestOptions,
  OpenStateOptions,
  Page,
  Pin,
  Progress,
  ProofBundle,
  Server,
  ServerOptions,
  SourceOptions,
  State,
  StorageEntry,
  Store,
  StoreOptions,
  Synced,
  SyncOptions,
} from 'evm-state';
