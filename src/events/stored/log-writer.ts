// The one writer of a database's logs. Rows are durable before the coverage names them, and it drops them before they go.

import PQueue from 'p-queue';
import { RefusedError } from '../../chain/errors.js';
import { randomId } from '../../chain/hex.js';
import { sizeOf } from '../../chain/logs.js';
import { assertSpareRoom } from '../../store/budget.js';
import { dropPartitions, runDeletion } from '../../store/deletion.js';
import { guardOf, type Store } from '../../store/store.js';
import type { BlockLogs } from '../proven/walk.js';
import { type Coverage, cutAbove, cutBelow, filled, type Gap, noCoverage } from './coverage.js';
import { COVERAGE_RECORD, readCoverage } from './log-tables.js';

/** As in the tables' definitions. */
export const PARTITION_BLOCKS = 100_000;
const LOG_TABLES = ['logs', 'log_blocks'];
const EVERYTHING = Number.MAX_SAFE_INTEGER;
const CLAIM_RECORD = 'logs_claim';
/** A row takes less than this share of its text on disk. */
const STORED_SHARE = 0.5;

const BLOCK_ROWS = `INSERT INTO log_blocks
  SELECT number, unhex(hash), {branch:UInt32}, arrayMap(emitter -> unhex(emitter), mapKeys(found)), mapValues(found)
  FROM input('number UInt64, hash String, found Map(String, UInt32)')`;
const LOG_ROWS = `INSERT INTO logs
  SELECT number, unhex(hash), time, position, unhex(sent), place, unhex(emitter), arrayMap(topic -> unhex(topic), words),
    unhex(bytes), {branch:UInt32}
  FROM input('number UInt64, hash String, time UInt64, position UInt32, sent String, place UInt32, emitter String, words Array(String), bytes String')`;

const digits = (hex: string): string => hex.slice(2);

function blockRow({ header, logs }: BlockLogs): unknown[] {
  const found: Record<string, number> = {};
  for (const { address } of logs) found[digits(address)] = (found[digits(address)] ?? 0) + 1;
  return [header.number, digits(header.hash), found];
}

/** Open it under the `sync` lock. A writer that has lost the lock may still be running, so each write needs the latest claim. */
export class LogWriter {
  readonly #turns = new PQueue({ concurrency: 1 });

  private constructor(
    readonly store: Store,
    private readonly claim: { key: string; value: string },
    public coverage: Coverage,
  ) {}

  static async open(store: Store, chainId: number): Promise<LogWriter> {
    const claim = { key: CLAIM_RECORD, value: randomId() };
    await store.writeRecord(claim.key, claim.value);
    const coverage = (await readCoverage(store)) ?? noCoverage(chainId);
    if (coverage.chain_id === chainId) return new LogWriter(store, claim, coverage);
    throw new RefusedError(
      'other_chain',
      `The database ${store.database} holds logs of chain ${coverage.chain_id}, not of chain ${chainId}. Use another --database.`,
    );
  }

  update(change: (coverage: Coverage) => Coverage): Promise<void> {
    return this.#turns.add(() => this.#record(change(this.coverage)));
  }

  /** Stores a gap's blocks, which lie in one partition and agree with every stored hash. */
  add(gap: Gap, blocks: readonly BlockLogs[]): Promise<void> {
    const logs = blocks.flatMap((block) => block.logs);
    const rows = logs.map((log) => [
      ...[log.blockNumber, digits(log.blockHash), log.blockTimestamp],
      ...[log.transactionIndex, digits(log.transactionHash), log.logIndex],
      ...[digits(log.address), log.topics.map(digits), digits(log.data)],
    ]);
    const bytes = logs.reduce((sum, log) => sum + STORED_SHARE * sizeOf(log), 64 * blocks.length);
    return this.#turns.add(async () => {
      await assertSpareRoom(this.store, bytes);
      // The hashes go first: after a kill, they are what shows that the logs of a dead branch are there.
      await this.#insert(BLOCK_ROWS, blocks.map(blockRow));
      if (rows.length > 0) await this.#insert(LOG_ROWS, rows);
      await this.#record(filled(this.coverage, gap));
    });
  }

  /** After a reorganization. */
  dropAbove(last: number): Promise<void> {
    return this.#turns.add(async () => {
      await this.#record(cutAbove(this.coverage, last));
      const params = { last, branch: this.coverage.branch_ends.length };
      for (const table of LOG_TABLES)
        await this.#delete(table, 'block_number > {last:Int64} AND branch < {branch:UInt32}', params);
    });
  }

  /** Only whole partitions leave the disk, unless `exactly`. Without `first`, everything goes. */
  dropBelow(first = EVERYTHING, { exactly = false } = {}): Promise<void> {
    return this.#turns.add(async () => {
      const { store } = this;
      // A block's row is written before its logs and dropped after them.
      const query = `SELECT DISTINCT toUInt64(_partition_id) AS key FROM log_blocks WHERE block_number < {bound:UInt64}`;
      const whole = await store.rows<{ key: number }>(query, { bound: first - (first % PARTITION_BLOCKS) });
      const deletes = exactly || whole.length > 0;
      const left = first === EVERYTHING ? { ...this.coverage, groups: [] } : cutBelow(this.coverage, first);
      await this.#record({ ...left, deletions: this.coverage.deletions + Number(deletes) });
      for (const table of deletes ? LOG_TABLES : []) {
        await this.#assertClaim();
        await dropPartitions(
          store,
          table,
          whole.map(({ key }) => key),
        );
        if (exactly) await this.#delete(table, 'block_number < {first:UInt64}', { first });
      }
    });
  }

  async #record(coverage: Coverage): Promise<void> {
    if (JSON.stringify(coverage) === JSON.stringify(this.coverage)) return;
    await this.store.writeRecord(COVERAGE_RECORD, coverage, { onlyIf: this.claim });
    this.coverage = coverage;
  }

  #insert(query: string, rows: unknown[][]): Promise<void> {
    const { where, params } = guardOf(this.claim);
    const body = Buffer.from(rows.map((row) => JSON.stringify(row)).join('\n'));
    const branch = this.coverage.branch_ends.length;
    return this.store.insert(`${query} ${where} FORMAT JSONCompactEachRow`, body, { ...params, branch });
  }

  async #delete(table: string, where: string, params: Record<string, number>): Promise<void> {
    // A deletion renews every part of the table even if it finds nothing.
    if ((await this.store.rows(`SELECT 1 FROM ${table} WHERE ${where} LIMIT 1`, params)).length === 0) return;
    await this.#assertClaim();
    await runDeletion(this.store, table, `WHERE ${where}`, params);
  }

  async #assertClaim(): Promise<void> {
    if ((await this.store.readRecord(CLAIM_RECORD)) === this.claim.value) return;
    throw new RefusedError('lock_lost', 'Another process now writes the logs, so this one has stopped. Run it again.');
  }
}
