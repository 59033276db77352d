// geth's prestateTracer: the accounts that a transaction uses as they were before it, or what it changes in them.
import {
  type Address,
  EMPTY_CODE_HASH,
  type Hash,
  type Hex,
  keccak,
  toBytes,
  toQuantity,
  ZERO_HASH,
} from '../../chain/hex.js';
import type { Call } from '../call-params.js';
import { applyOverrides, type Trial } from '../jobs.js';
import type { Session } from '../session.js';
import { authoritiesOf, type Footprint, footprintOf } from './footprint.js';
import { ReplyBudget } from './reply.js';

export interface PrestateConfig {
  diffMode?: boolean;
  disableCode?: boolean;
  disableStorage?: boolean;
  includeEmpty?: boolean;
}

interface ShownAccount {
  balance?: Hex;
  nonce?: number;
  code?: Hex;
  codeHash?: Hash;
  storage?: Record<Hash, Hash>;
}

type Shown = Record<Address, ShownAccount>;
export type Prestate = Shown | { pre: Shown; post: Shown };

interface Account {
  balance: bigint;
  nonce: bigint;
  /** Absent if code is not to be shown. */
  code: Hex | undefined;
  codeHash: Hash;
  storage: [Hash, Hash][];
}

const SLOT_CHARACTERS = 138;

const isEmpty = ({ balance, nonce, codeHash }: Account): boolean => !balance && !nonce && codeHash === EMPTY_CODE_HASH;

function readAccounts(session: Session, slotsOf: Map<Address, Hash[]>, config: PrestateConfig): Map<Address, Account> {
  const budget = new ReplyBudget('Give the tracer disableCode or disableStorage, or trace a smaller call.');
  const read = (address: Address, slots: Hash[]): Account => {
    const account = session.account(address);
    const code = session.codeOf(account);
    if (code !== '0x') session.tick();
    budget.take((config.disableCode ? 0 : code.length) + SLOT_CHARACTERS * slots.length);
    return {
      balance: session.balanceOf(account),
      nonce: session.nonceOf(account),
      code: config.disableCode ? undefined : code,
      codeHash: keccak(toBytes(code)),
      storage: slots.map((slot) => [slot, session.storageAt(account, slot)]),
    };
  };
  // Asking for all of them first loads them together, and lets one error list all that are untracked.
  for (const address of slotsOf.keys()) session.balanceOf(session.account(address));
  return new Map([...slotsOf].map(([address, slots]) => [address, read(address, config.disableStorage ? [] : slots)]));
}

const storageField = (slots: [Hash, Hash][]): ShownAccount =>
  slots.length > 0 ? { storage: Object.fromEntries(slots) } : {};

function show({ balance, nonce, code = '0x', codeHash, storage }: Account): ShownAccount {
  return {
    balance: toQuantity(balance),
    ...(nonce > 0n && { nonce: Number(nonce) }),
    ...(code !== '0x' && { code }),
    ...(codeHash !== EMPTY_CODE_HASH && { codeHash }),
    ...storageField(storage),
  };
}

/** Gives nothing for an account that is unchanged. As in geth, one that ends up absent has a code hash of zero. */
function difference(before: Account, after: Account): { pre: ShownAccount; post: ShownAccount } | undefined {
  const hasChanged = (_: unknown, at: number): boolean => before.storage[at]?.[1] !== after.storage[at]?.[1];
  const changedIn = ({ storage }: Account) => storage.filter(hasChanged).filter(([, value]) => value !== ZERO_HASH);
  const codeHash = isEmpty(after) ? ZERO_HASH : after.codeHash;
  const post = {
    ...(after.balance !== before.balance && { balance: toQuantity(after.balance) }),
    ...(after.nonce !== before.nonce && { nonce: Number(after.nonce) }),
    ...(after.code !== before.code && { code: after.code }),
    ...(codeHash !== before.codeHash && { codeHash }),
    ...storageField(changedIn(after)),
  };
  if (Object.keys(post).length === 0 && !before.storage.some(hasChanged)) return undefined;
  return { pre: show({ ...before, storage: changedIn(before) }), post };
}

function accountsOf(session: Session, call: Call, footprint: Footprint, config: PrestateConfig): Map<Address, Hash[]> {
  const { receipt, used, paid } = footprint;
  const { header, precompiles } = session.rules;
  const always = [
    call.from,
    session.addressOf(receipt.target),
    header.miner as Address,
    ...authoritiesOf(session, call),
  ];
  const all = new Map([...always.map((address): [Address, Hash[]] => [address, []]), ...used]);
  // A difference does not need the coinbase or a precompile unless it is paid.
  const isIdle = (address: Address): boolean =>
    address !== call.from && !paid.has(address) && (address === header.miner ? !call.feeCap : address in precompiles);
  for (const address of config.diffMode ? all.keys() : [])
    if (isIdle(address) && session.lookUp(address).code === undefined) all.delete(address);
  return all;
}

export function tracePrestate(session: Session, { config, ...trial }: Trial & { config: PrestateConfig }): Prestate {
  applyOverrides(session, trial);
  const footprint = footprintOf(session, trial.call, {});
  const slots = accountsOf(session, trial.call, footprint, config);
  const ends = config.diffMode ? readAccounts(session, slots, config) : undefined;
  session.reset();
  applyOverrides(session, trial);
  const [pre, post]: [Shown, Shown] = [{}, {}];
  for (const [address, before] of readAccounts(session, slots, config)) {
    const after = ends?.get(address);
    const isDestroyed = after?.nonce === 0n && after.codeHash === EMPTY_CODE_HASH && footprint.ended.has(address);
    const shown = after && !isDestroyed ? difference(before, after) : { pre: show(before), post: undefined };
    if (shown && (config.includeEmpty || !isEmpty(before))) pre[address] = shown.pre;
    if (shown?.post) post[address] = shown.post;
  }
  return config.diffMode ? { pre, post } : pre;
}
