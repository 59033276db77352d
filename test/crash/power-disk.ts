// A site on an ext4 file system of its own, in a loop device. A copy of the device's file has only what the file system
// has written out, and nothing that was still in memory. So it is the disk as a power cut would leave it.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { vi } from 'vitest';
import { engineStatus } from '../../src/store/engine/engine.js';
import { openSite } from '../support/crash-round.js';

/** Nothing is written out early, and a rename does not wait for its file's data. */
const OPTIONS = 'loop,data=writeback,noauto_da_alloc,commit=600';
const BYTES = 256 << 20;

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).trim();

/** Returns nothing where this user may not mount one. */
export function openPoweredSite() {
  const site = openSite({ embedded: true });
  const folder = mkdtempSync(join(tmpdir(), 'evm-state-disks-'));
  let [disk, copies] = [join(folder, 'first'), 0];
  const mount = () => run('mount', '-o', OPTIONS, disk, site.root);
  const remove = () => {
    for (const path of [folder, site.root]) rmSync(path, { recursive: true });
  };
  writeFileSync(disk, '');
  truncateSync(disk, BYTES);
  const isMade = spawnSync('mkfs.ext4', ['-q', '-E', 'lazy_itable_init=0,lazy_journal_init=0', disk]).status === 0;
  if (!isMade || spawnSync('mount', ['-o', OPTIONS, disk, site.root]).status !== 0) return remove();

  async function unmount() {
    const { pid } = await engineStatus(site.home);
    if (pid) process.kill(pid, 'SIGKILL');
    await vi.waitFor(() => run('umount', site.root), { timeout: 60_000, interval: 50 });
    rmSync(disk);
  }

  /** Changes whenever a write to the device begins or ends. */
  function writes() {
    const device = basename(run('findmnt', '--noheadings', '--output=SOURCE', site.root));
    const [, , , , ended, , sectors, , underWay] = readFileSync(`/sys/block/${device}/stat`, 'utf8')
      .trim()
      .split(/\s+/);
    return [ended, sectors, underWay].join();
  }
  let imaged;

  return {
    ...site,
    isWrittenSinceImage: () => imaged !== writes(),
    /** The disk as it is now. The processes that write to it must be stopped. */
    image() {
      const copy = join(folder, String(++copies));
      // A sync that had begun goes on in the kernel.
      do {
        imaged = writes();
        run('cp', '--sparse=always', disk, copy);
      } while (imaged !== writes());
      return copy;
    },
    /** Ends the engine, and comes up on an image. */
    async boot(image) {
      await unmount();
      disk = image;
      mount();
    },
    close: () => unmount().then(remove),
  };
}
