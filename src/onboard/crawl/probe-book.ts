import { mkdir, readFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { codeOf, messageOf } from '../../chain/errors.js';
import type { Hash } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import { hashSchema } from '../../chain/schemas.js';
import { replaceFile } from '../../disk/output-file.js';
import { type Probe, ProbeIndex, probesOf } from './probe-index.js';

/** A shorter prefix is found again in a few milliseconds. */
const COSTLY_NIBBLES = 5;
/** About 1.3 MB on disk. */
export const MAX_KEPT_PROBES = 16_384;

const bookSchema = z.object({
  version: z.literal(1),
  probes: z.array(z.tuple([z.string().regex(/^[0-9a-f]{1,64}$/), hashSchema])).max(MAX_KEPT_PROBES),
});

/** The probes that took long to find, kept on disk. A probe is good for every account, block and chain. */
export class ProbeBook {
  /** By the prefix that was searched for, oldest first. */
  #probes = new Map<string, Probe>();
  #index = new ProbeIndex();
  #saving: Promise<void> = Promise.resolve();
  #isSaveQueued = false;
  #hasWarned = false;

  private constructor(
    private readonly path: string,
    private readonly progress: Progress,
  ) {}

  /** Every slot is hashed again. A file that cannot be used costs only the search for what it held. */
  static async open(workDir: string, progress: Progress): Promise<ProbeBook> {
    const book = new ProbeBook(join(workDir, 'probes.json'), progress);
    try {
      const { probes } = bookSchema.parse(JSON.parse(await readFile(book.path, 'utf8')));
      for (const [at, probe] of probesOf(probes.map(([, slot]) => slot)).entries()) {
        const [prefix] = probes[at] as [string, Hash];
        if (probe.key.startsWith(prefix)) book.#enter(prefix, probe);
      }
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') progress.note(`Ignoring ${book.path}: it is unreadable or of another version.`);
    }
    return book;
  }

  find(prefix: string): Probe | undefined {
    return this.#index.find(prefix);
  }

  offer(prefix: string, probe: Probe): void {
    if (prefix.length < COSTLY_NIBBLES) return;
    this.#enter(prefix, probe);
    if (this.#probes.size > MAX_KEPT_PROBES) this.#dropCheapest();
    if (this.#isSaveQueued) return;
    this.#isSaveQueued = true;
    this.#saving = this.#saving.then(() => this.#save());
  }

  /** Waits until all that was offered is on disk. */
  flush(): Promise<void> {
    return this.#saving;
  }

  async discard(): Promise<void> {
    this.#reset([]);
    await this.#saving;
    await rm(this.path, { force: true });
  }

  #enter(prefix: string, probe: Probe): void {
    this.#probes.set(prefix, probe);
    this.#index.add(probe);
  }

  #reset(probes: readonly [string, Probe][]): void {
    this.#probes = new Map();
    this.#index = new ProbeIndex();
    for (const [prefix, probe] of probes) this.#enter(prefix, probe);
  }

  #dropCheapest(): void {
    this.#reset([...this.#probes].sort(([a], [b]) => a.length - b.length).slice(MAX_KEPT_PROBES / 4));
  }

  async #save(): Promise<void> {
    this.#isSaveQueued = false;
    const probes = [...this.#probes].map(([prefix, { slot }]) => [prefix, slot]);
    try {
      await mkdir(dirname(this.path), { recursive: true });
      await replaceFile(this.path, JSON.stringify({ version: 1, probes }));
    } catch (error) {
      if (!this.#hasWarned) this.progress.note(`A restart would repeat the search for probes: ${messageOf(error)}`);
      this.#hasWarned = true;
    }
  }
}
