// A chain of kills: each process goes on from what the killed one left, and the test's own process checks in between.
import { expect, vi } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { ageUnsignedLocks, inSpace } from '../support/crash-round.js';

/** Where a kill may fall, with the durable writes most often. */
const AMONG = ['^write', '^write', '^(write|file (?!lock|sign|unsign))', '.'];
const HANG_MS = 120_000;

/** A statement of a killed process goes on in the engine. A check that it overtook would see two states. */
async function settle({ connection, database }) {
  const query = 'SELECT query FROM system.processes WHERE current_database = {database:String}';
  const running = async () => String(await connection.send({ query, params: { database } }));
  await vi.waitFor(async () => expect(await running()).toBe(''), { timeout: HANG_MS, interval: 10 });
}

/**
 * Kills commands of a scenario until `kills` have struck. `begin(space, random)` starts a chain, and gives:
 * - `next()`: the next command, as `{ args, ends, done, meanwhile }`. `ends` are its exit codes if it is not struck,
 *   `done` is called after exit code 0, and `meanwhile(victim)` runs beside it
 * - `check()`: what must hold after any kill. It returns true if nothing is left to do
 * - `finish()`: the full comparison, once `run` of its argument has brought the last command to its end
 *
 * `steps` is about how many steps a command has. A follower never ends, so the kill always falls within those.
 */
export async function killInChains(site, scenario, { kills, random, onKill }) {
  const { begin, steps, length, among: choices = AMONG } = scenario;
  const reach = {};
  let count = 0;

  async function strike(space, { args, ends = [0], done, meanwhile, port }) {
    const among = random.pick(choices);
    reach[among] ??= steps * (among === '.' ? 3 : 1);
    const step = 1 + random.below(Math.ceil(reach[among]));
    const when = random.pick(['before', 'during', 'during', 'after']);
    const victim = space.start(args, { fault: 'kill', among, step, when, delayMs: random.below(15), port });
    const hang = setTimeout(() => victim.child.kill('SIGABRT'), HANG_MS);
    const [struck, { end, stderr }] = await Promise.all([victim.struck, victim.done, meanwhile?.(victim)]);
    clearTimeout(hang);
    expect(struck ? ['SIGKILL'] : ends, stderr).toContain(end);
    if (end === 0) await done?.();
    // The range of steps widens until commands begin to get through.
    if (!meanwhile) reach[among] = struck ? reach[among] * 1.02 : Math.max(step, 0.85 * reach[among]);
    return struck;
  }

  while (count < kills) {
    await inSpace(site, async (space) => {
      const history = [];
      const run = async (args) => {
        const { end, stderr } = await space.start(args, {}).done;
        expect(end, stderr).toBe(0);
      };
      const chain = await begin({ ...space, run }, random);
      try {
        for (let last = Math.min(count + length, kills), isOver = false; count < last && !isOver; ) {
          const command = await chain.next();
          history.push(command.args.slice(0, 2).join(' '));
          const struck = await strike(space, command);
          history.push(`  ${struck ?? 'not struck'}`);
          if (struck) onKill(struck);
          count += Number(struck !== undefined);
          ageUnsignedLocks(space.store);
          await settle(space.store);
          isOver = (await chain.check()) === true;
        }
        await chain.finish();
      } catch (cause) {
        throw new Error(`${cause.message}\nThe chain ended with:\n${history.slice(-12).join('\n')}`, { cause });
      } finally {
        await chain.close?.();
      }
    });
  }
}

/**
 * A check of what a database has published: each new checkpoint, and the newest again, verifies and is of a block that the
 * node has made. The newest never goes back, unless it `mayGoBack`. Returns the newest.
 */
export function publications(store, isOfNode, { mayGoBack = false } = {}) {
  const seen = new Set();
  let highest = -1;
  return async () => {
    const all = (await listCheckpoints(store)).filter(({ orphaned }) => !orphaned);
    for (const { snapshot_id, header } of all.filter((one, at) => at === 0 || !seen.has(one.snapshot_id))) {
      expect(await isOfNode(header), `Block ${header.number} is the node's`).toBe(true);
      await verifyCheckpoint(store, snapshot_id).catch((error) => {
        // An interrupted prune has marked it.
        if (error.code !== 'being_pruned' || snapshot_id === all[0].snapshot_id) throw error;
      });
      seen.add(snapshot_id);
    }
    const newest = all[0]?.header.number ?? -1;
    if (!mayGoBack) expect(newest).toBeGreaterThanOrEqual(highest);
    highest = newest;
    return all[0];
  };
}
