// A follower's checkpoint where the top of the state trie changes in every block, as on a real chain: node bench/crowded.mjs
import { openChain, withAccounts } from './rows/accounts.mjs';

const chain = await openChain(1_000_000);
try {
  for (const [count, changed] of [
    [1, 0],
    [2000, 5],
  ]) {
    const cost = await withAccounts(chain, count, ({ follower }) => follower(changed, 500));
    console.log(`${count} accounts, ${changed} changed, and 500 of a million others:`, cost);
  }
} finally {
  await chain.close();
}
