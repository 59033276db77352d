// The accounts of a session. A field is fetched only when something depends on it, so a call that merely names or
// pays an account needs nothing of it. Until then, a balance or a nonce holds what has been added to it.
import { Fact, factOf } from './cache';
import { Code, NO_CODE } from './code';
import { tx } from './frame';
import { Field, Role } from './gen/tables';
import { missAccount, roleOf } from './host';
import { changeField, increment } from './journal';
import { Record, session } from './table';
import { add, isZero, setSmall, setWord } from './word';

/** Its balance follows it. */
@unmanaged
export class Account extends Record {
  nonce: u64;
  code: Code;
  fact: Fact;
  /** The `Field`s that are right as they stand. */
  known: u32;
  role: u32;
  /** The owner of its slots in the session, and of those in the cache, which is 0 if all of them are zero. */
  slots: u32;
  storage: u32;
  /** Each of these holds the id of the last transaction for which it was true. */
  usedIn: u32;
  warmIn: u32;
  createdIn: u32;
  destroyedIn: u32;
  /** Whether an opcode has named it, even in a frame that failed. */
  namedIn: u32;
  /** Whether the host has set the role. */
  hasOwnRole: bool;
  /** Whether the code is not the chain's. */
  hasOwnCode: bool;
  /** The session's accounts and each one's slots form lists, newest first. */
  earlier: usize;
  lastSlot: usize;

  get balance(): usize {
    return changetype<usize>(this) + offsetof<Account>();
  }
}

let view: u32 = 0;
let rules: u32 = 0;
export let lastAccount: usize = 0;

export function beginSession(viewId: u32): void {
  session.clear();
  view = viewId;
  lastAccount = 0;
}

export function setRulesId(id: u32): void {
  rules = id;
}

const ADDRESS = memory.data(32, 8);

/** The account at the low 160 bits of a word. */
export function accountAt(word: usize): Account {
  inline.always(setWord(ADDRESS, load<u64>(word), load<u64>(word, 8), <u64>load<u32>(word, 16), 0));
  const at = session.record(0, ADDRESS, offsetof<Account>() + 32);
  const account = changetype<Account>(at);
  if (account.usedIn === tx.id) return account;
  if (!account.slots) {
    account.slots = at;
    account.code = NO_CODE;
    account.fact = factOf(view, ADDRESS);
    account.earlier = lastAccount;
    lastAccount = at;
  }
  const fact = account.fact;
  if (fact.rules !== rules) {
    fact.role = roleOf(account.key);
    fact.rules = rules;
  }
  const ownPart = account.hasOwnRole ? Role.Precompile : 0;
  account.role = (fact.role & ~ownPart) | (account.role & ownPart);
  account.usedIn = tx.id;
  if (fact.role & Role.Warm) account.warmIn = tx.id;
  if (fact.role & Role.Disputed) tx.metLaterFeature = true;
  return account;
}

/** Fills in the fields that are not known yet. If the host lacks the account too, the session goes on with zeros. */
export function fetch(account: Account, isOptional: bool): bool {
  const fact = account.fact;
  if (!fact.code) missAccount(account.key, isOptional);
  if (!fact.code) {
    if (!isOptional) account.known = Field.All;
    return false;
  }
  const known = account.known;
  if (!(known & Field.Balance)) add(account.balance, account.balance, fact.balance);
  if (!(known & Field.Nonce)) account.nonce += fact.nonce;
  if (!(known & Field.Code)) account.code = changetype<Code>(fact.code);
  if (!(known & Field.Storage)) account.storage = fact.storage;
  account.known = Field.All;
  return true;
}

export function need(account: Account, fields: u32): void {
  if (fields & ~account.known) fetch(account, false);
}

export function codeOf(account: Account): Code {
  need(account, Field.Code);
  return account.code;
}

export function balanceOf(account: Account): usize {
  need(account, Field.Balance);
  return account.balance;
}

export function nonceOf(account: Account): u64 {
  need(account, Field.Nonce);
  return account.nonce;
}

function looksEmpty(account: Account): bool {
  return account.nonce === 0 && account.code.length === 0 && isZero(account.balance);
}

/** EIP-161. One field that is known not to be zero settles it. */
export function isEmpty(account: Account): bool {
  if (looksEmpty(account)) need(account, Field.Balance | Field.Nonce | Field.Code);
  return looksEmpty(account);
}

/** EIP-2929: makes the account warm, and says whether it was cold. */
export function warm(account: Account): bool {
  if (account.warmIn === tx.id) return false;
  changeField(changetype<usize>(account) + offsetof<Account>('warmIn'), tx.id);
  return true;
}

export function raiseNonce(account: Account): void {
  increment(changetype<usize>(account) + offsetof<Account>('nonce'));
}

export function changeCode(account: Account, code: Code): void {
  account.hasOwnCode = true;
  changeField(changetype<usize>(account) + offsetof<Account>('code'), changetype<u32>(code));
}

/** Forgets every slot. It is not journaled, so it is only for the time between transactions. */
export function clearStorage(account: Account): void {
  account.slots = session.allocate(8);
  account.storage = 0;
  account.lastSlot = 0;
  account.known |= Field.Storage;
}

/** Removes the accounts that have destroyed themselves in this transaction. */
export function removeDestroyed(burns: bool): void {
  for (let at = lastAccount; at; at = changetype<Account>(at).earlier) {
    const account = changetype<Account>(at);
    if (account.destroyedIn !== tx.id) continue;
    clearStorage(account);
    account.known = Field.All;
    account.nonce = 0;
    account.code = NO_CODE;
    if (burns) setSmall(account.balance, 0);
  }
}
