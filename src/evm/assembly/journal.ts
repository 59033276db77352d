// What a frame has changed, so that a failure can take it back.
import { exhausted } from './host';
import { JOURNAL, SESSION } from './regions';
import { add, copyWord, subtract } from './word';

/** Balances and nonces are undone by their differences, since an account may be loaded only after it has changed. */
enum Change {
  Flag,
  Word,
  Credit,
  Debit,
  Increment,
}

/** A `Change`, an address, and a word. */
const ENTRY_BYTES: usize = 40;

let top: usize = JOURNAL;

export function journalMark(): usize {
  return top;
}

export function clearJournal(): void {
  top = JOURNAL;
}

function note(change: Change, at: usize): usize {
  const entry = top;
  top += ENTRY_BYTES;
  if (top > SESSION) exhausted();
  store<u32>(entry, change);
  store<usize>(entry, at, 4);
  return entry + 8;
}

export function changeField(at: usize, value: u32): void {
  store<u32>(inline.always(note(Change.Flag, at)), load<u32>(at));
  store<u32>(at, value);
}

export function changeWord(at: usize, value: usize): void {
  copyWord(note(Change.Word, at), at);
  copyWord(at, value);
}

export function credit(at: usize, amount: usize): void {
  copyWord(note(Change.Credit, at), amount);
  add(at, at, amount);
}

export function debit(at: usize, amount: usize): void {
  copyWord(note(Change.Debit, at), amount);
  subtract(at, at, amount);
}

export function increment(at: usize): void {
  note(Change.Increment, at);
  store<u64>(at, load<u64>(at) + 1);
}

export function undoTo(mark: usize): void {
  while (top > mark) {
    top -= ENTRY_BYTES;
    const change = load<u32>(top);
    const at = load<usize>(top, 4);
    if (change === Change.Flag) store<u32>(at, load<u32>(top, 8));
    else if (change === Change.Word) copyWord(at, top + 8);
    else if (change === Change.Credit) subtract(at, at, top + 8);
    else if (change === Change.Debit) add(at, at, top + 8);
    else store<u64>(at, load<u64>(at) - 1);
  }
}
