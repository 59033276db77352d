// Seeded blocks of a busy token, 4.5 kB each on average, as the mapper outputs them.
import { hashAt, toBytes, ZERO_HASH } from '../dist/chain/hex.js';
import { NO_CHANGES, randomStream } from './workload.mjs';

export const TOKEN = '0xbb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c';

/** Half of the writes go to the balances of pools and routers, which recur. The rest go to slots that never do. */
const BUSY_SLOTS = 4096;

export function* tokenBlocks(count) {
  const random = randomStream('evm-state token blocks');
  const address = toBytes(TOKEN);
  const busy = random(32 * BUSY_SLOTS);
  let parentHash = ZERO_HASH;
  for (let number = 0; number < count; number++) {
    const storage = random(84 * (26 + (random(1)[0] % 52)));
    for (let at = 0, slot = random(2).readUInt16LE(); at < storage.length; at += 84) {
      const [isBusy, valueBytes] = [storage[at] & 1, 6 + (storage[at + 1] % 5)];
      slot = (slot + 1 + (storage[at + 2] % 50)) % BUSY_SLOTS;
      if (isBusy) busy.copy(storage, at + 20, 32 * slot, 32 * slot + 32);
      storage.fill(0, at + 52, at + 84 - valueBytes).set(address, at);
    }
    const hash = hashAt(random(32));
    yield {
      number,
      hash,
      parentHash,
      stateRoot: hashAt(random(32)),
      timestamp: 1_600_000_000 + number,
      ...NO_CHANGES,
      storage,
      balances: Buffer.concat([address, Buffer.alloc(22), random(10)]),
    };
    parentHash = hash;
  }
}
