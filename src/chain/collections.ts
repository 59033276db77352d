/** Splits a list into pieces of at most `size` items. */
export function inPieces<T>(list: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, at) => list.slice(at * size, (at + 1) * size));
}

interface Table<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The entry of a `Map` or `WeakMap`, which is made at its first use. */
export function getOrAdd<Key, Value>(table: Table<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  let value = table.get(key);
  if (value === undefined) {
    value = make();
    table.set(key, value);
  }
  return value;
}

/** A key's value in the last of the maps that has one. */
export function topmost<Key, Value>(stack: readonly ReadonlyMap<Key, Value>[], key: Key): Value | undefined {
  let value: Value | undefined;
  for (let at = stack.length - 1; at >= 0 && value === undefined; at--) value = stack[at]?.get(key);
  return value;
}

/** For JSON that all readers in a process share, so that none can change it. */
export function frozen<Value>(value: Value): Value {
  if (Array.isArray(value)) value.forEach(frozen);
  else if (typeof value === 'object') for (const key in value) frozen(value[key]);
  else return value;
  return Object.freeze(value);
}

/** Ascending and without repeats. It costs least on a list that is so already, as most are. */
export const sortedSet = <Text extends string>(list: readonly Text[]): Text[] =>
  list.toSorted().filter((text, at, sorted) => text !== sorted[at - 1]);
