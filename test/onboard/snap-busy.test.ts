import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { quantity } from '../support/hex.mjs';
import { startHostedNode } from '../support/hosted-node.mjs';
import { startSlowLink } from '../support/peer-relay.js';
import { has } from '../support/prerequisites.mjs';
import { LARGE, startSnapChain } from '../support/snap-chain.mjs';
import { testWorkspace } from '../support/workspace.js';

const LONG_SLOTS = Number(process.env.SNAP_SLOTS ?? 0);
const WINDOW_BLOCKS = 128;
const SLOT_BYTES = 44;

/** BSC's blocks cannot be hurried, so only the long form waits for several of its windows. */
const LONG = { slots: LONG_SLOTS, seconds: 200, windows: 3, busy: { blockMs: 400, count: 5 } };
const PLANS = {
  // To list slots, a node first sorts those in its write buffer, and it must be done before the next block.
  geth: { flags: ['--cache.gc=1'], slots: 60_000, seconds: 10, windows: 2, busy: { blockMs: 20, count: 1, nth: 16 } },
  bsc: { slots: 20_000, seconds: 3, windows: 0, busy: { blockMs: 0, count: 5 } },
};

/** The node's own storage root of LARGE at each block from now on. A sync may end after its block has left the window. */
async function rootsOf(chain) {
  const roots = new Map();
  let next = await chain.head();
  const catchUp = async () => {
    for (const head = await chain.head(); next <= head; next++)
      roots.set(next, (await chain.call('eth_getProof', LARGE, [], quantity(next))).storageHash);
  };
  return { roots, catchUp };
}

for (const [client, short] of Object.entries(PLANS)) {
  test.skipIf(!has(client))(
    `${client} gives a busy account over a slow link and through a kill, with only the standard methods`,
    { timeout: LONG_SLOTS ? 3600_000 : undefined },
    async (context) => {
      const { slots, seconds, windows, busy, flags } = LONG_SLOTS ? LONG : short;
      const chain = await startSnapChain(client, slots, { args: flags });
      context.onTestFinished(chain.close);
      // BSC's validator finalizes nothing for 40 blocks, and geth never does.
      const isFinalAtOnce = client === 'geth' || !LONG_SLOTS;
      if (!isFinalAtOnce) await chain.reach('finalized', await chain.head());
      const node = await startHostedNode(chain.url, { isFinalAtOnce });
      const link = await startSlowLink(chain.enode, (slots * SLOT_BYTES) / seconds);
      for (const { close } of [node, link]) context.onTestFinished(close);
      const { roots, catchUp } = await rootsOf(chain);
      const rest = chain.keepBusy({ ...busy, afterBlock: catchUp });
      context.onTestFinished(rest);
      const space = testWorkspace(context);
      const args = ['sync', '--accounts', LARGE, '--rpc', node.url, '--peer', link.enode];
      const downloads = join(space.home, 'work', space.database, 'snap');
      const piecesOf = () => readdirSync(join(downloads, readdirSync(downloads)[0]));
      const waitFor = (check) => vi.waitFor(check, { timeout: 10_000 * (seconds + 10), interval: 20 });

      const killed = space.start(args);
      await waitFor(() => expect(link.counts.bytes > (slots * SLOT_BYTES) / 2 || killed.child.exitCode).not.toBeNull());
      killed.child.kill('SIGKILL');
      expect((await killed.done).signal, killed.output.stderr).toBe('SIGKILL');
      const blockOf = (piece) => Number.parseInt(piece.split('-')[2], 10);
      const firstBlock = Math.min(...piecesOf().map(blockOf));
      await space.fails(2, 'show', 'latest');
      // Under load, geth's quick blocks come more slowly than the link's bytes.
      if (!LONG_SLOTS) await chain.reach('latest', firstBlock + windows * WINDOW_BLOCKS);

      const { code, stdout, stderr } = await space.run(args);
      expect(code, stderr).toBe(0);
      const { header, slot_count, onboarded, sources } = JSON.parse(stdout);
      await rest().then(catchUp);
      const kept = Number(/Resuming \S+ of which ([\d,]+) slots/.exec(stderr)[1].replaceAll(',', ''));
      if (LONG_SLOTS) console.log(client, { firstBlock, kept, ...link.counts }, header.number, sources, stderr);

      expect((await space.ok('show', 'latest', '--address', LARGE)).storage_root).toBe(roots.get(header.number));
      // A block may come between two transactions of a trade.
      expect(Math.abs(slot_count - slots)).toBeLessThanOrEqual(busy.count);
      expect(onboarded).toMatchObject([{ address: LARGE, method: 'snap' }]);
      expect(sources).toMatchObject([{ kind: 'snap', patched_blocks: 0 }]);
      expect(sources[0].healed_nodes).toBeGreaterThan(0);
      expect(header.number - firstBlock).toBeGreaterThan(windows * WINDOW_BLOCKS);
      expect(kept).toBeGreaterThan(slots / 10);
      expect(readdirSync(downloads)).toEqual([]);
      await space.ok('verify', 'latest');
    },
  );
}
