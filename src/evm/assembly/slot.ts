import { Account, need } from './account';
import { cachedSlot } from './cache';
import { tx } from './frame';
import { Field } from './gen/tables';
import { missSlot } from './host';
import { changeField } from './journal';
import { Record, session } from './table';
import { copyWord, setSmall } from './word';

/** A slot of a session. Two words follow it: its value, and the value that it had when the transaction began. */
@unmanaged
export class Slot extends Record {
  /** Each of these holds the id of the last transaction for which it was true. */
  usedIn: u32;
  warmIn: u32;
  isKnown: bool;
  isListed: bool;
  earlier: usize;

  get value(): usize {
    return changetype<usize>(this) + offsetof<Slot>();
  }

  get original(): usize {
    return this.value + 32;
  }
}

/** The slot, of which nothing is fetched yet. */
export function slotAt(account: Account, key: usize): Slot {
  const at = session.record(account.slots, key, offsetof<Slot>() + 64);
  const slot = changetype<Slot>(at);
  if (!slot.isListed) {
    slot.isListed = true;
    slot.earlier = account.lastSlot;
    account.lastSlot = at;
  }
  return slot;
}

/** EIP-2929: makes the slot warm, and says whether it was cold. */
export function warmSlot(slot: Slot): bool {
  if (slot.warmIn === tx.id) return false;
  changeField(changetype<usize>(slot) + offsetof<Slot>('warmIn'), tx.id);
  return true;
}

function fetchSlot(account: Account, slot: Slot): void {
  need(account, Field.Storage);
  slot.isKnown = true;
  if (!account.storage) return;
  let value = cachedSlot(account.storage, slot.key);
  if (!value) {
    missSlot(account.key, slot.key, account.storage);
    value = cachedSlot(account.storage, slot.key);
  }
  if (value) copyWord(slot.value, value);
}

/** Makes both of the slot's words right for this transaction. */
export function useSlot(account: Account, slot: Slot): void {
  if (slot.usedIn === tx.id) return;
  if (!slot.isKnown) fetchSlot(account, slot);
  slot.usedIn = tx.id;
  copyWord(slot.original, slot.value);
}

/** EIP-1153: the address of a transient slot's value. Owners are aligned, so the odd number after one is free. */
export function transientAt(account: Account, key: usize): usize {
  const slot = changetype<Slot>(session.record(account.slots + 1, key, offsetof<Slot>() + 32));
  if (slot.usedIn !== tx.id) setSmall(slot.value, 0);
  slot.usedIn = tx.id;
  return slot.value;
}
