import { readFileSync } from 'node:fs';
import { fromBinary } from '@bufbuild/protobuf';
import { createClient } from '@connectrpc/connect';
import { createGrpcTransport, Http2SessionManager } from '@connectrpc/connect-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { Stream } from '../../src/mapper/gen/sf/substreams/rpc/v2/service_pb.js';
import { PackageSchema } from '../../src/mapper/gen/sf/substreams/v1/package_pb.js';
import { instantiate } from '../../src/mapper/host.js';
import { describePackage, mapperParams, readPackageFile } from '../../src/mapper/package.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { hasFireeth, startFireeth } from '../support/fireeth.mjs';
import {
  address,
  balance,
  call,
  code,
  encodeBlock,
  nonce,
  Reason,
  storage,
  transaction,
  word,
} from '../support/firehose.js';
import { fixture } from '../support/format-1.js';
import { decode } from '../support/grpc-server.mjs';
import { upTo } from '../support/grpc-sources.js';
import { hasPostgres, startPostgres } from '../support/postgres.mjs';

const spkg = await readPackageFile();
const [A, B] = [0xa, 0xb].map(address);

test("the shipped package gives a run of the first release that run's module hash", () => {
  const run = JSON.parse(readFileSync(fixture('run/run.json'), 'utf8'));
  expect(describePackage(spkg, run.chain, run.accounts).moduleHash).toBe(run.module_hash);
});

describe.skipIf(!hasPostgres)('db_out', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server?.close());

  /** Does what the SQL sink does. It reads by field number, so it shares no .proto file with the package. */
  async function startSink() {
    const db = await server.newDatabase();
    const {
      10: [config],
      11: [module],
    } = decode(spkg);
    const {
      1: [type],
      2: [service],
    } = decode(config);
    const {
      1: [schema],
      7: [engine],
    } = decode(service);
    expect([String(module), String(type), engine]).toEqual(['db_out', 'sf.substreams.sink.sql.v1.Service', 1]);
    // `setup` may be repeated.
    await db.rows(`${schema}${schema}`);
    const keyOf = `SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
      WHERE indisprimary AND indrelid = $1::regclass`;
    const pairs = (entries = []) => entries.map(decode).map((pair) => [String(pair[1]), String(pair[2])]);
    async function apply(output) {
      for (const change of decode(output)[1].map(decode)) {
        const key = (await db.rows(keyOf, String(change[1]))).map(({ attname }) => attname);
        const keys = change[6] ? pairs(decode(change[6][0])[1]) : [[key[0], String(change[2])]];
        expect([change[4], keys.map(([name]) => name).sort()]).toEqual([[1], key.sort()]);
        const row = [...keys, ...pairs(change[5])];
        const insert = `INSERT INTO ${change[1]} (${row.map(([name]) => name)}) VALUES (${row.map((_, at) => `$${at + 1}`)})`;
        await db.rows(insert, ...row.map(([, value]) => value));
      }
    }
    return { apply, rows: db.rows };
  }

  test('gives a row for each kind of change, and the view applies zeros and deletions', async () => {
    const sink = await startSink();
    const mapAt = (cancun) =>
      instantiate(spkg, 'db_out', Buffer.from(mapperParams(resolveChain(1515, cancun), [A, B])));
    const [most, longCode] = [2n ** 256n - 1n, `0x${'5b'.repeat(24_576)}`];
    const blocks = [
      [transaction({}, call({}, storage(A, 1, 1), storage(A, 2, 2), storage(B, 1, most), storage(B, 2, 2)))],
      [
        transaction(
          {},
          call({}, balance(B, 0, most), nonce(B, 0, 2n ** 64n - 1n), code(B, longCode), storage(B, 2, 0, 2)),
        ),
      ],
      [
        transaction({}, call({ address: A, suicide: true })),
        transaction({}, call({}, storage(A, 2, 5), balance(B, most, 0))),
      ],
      [],
    ];
    const map = mapAt('never');
    for (const [at, steps] of blocks.entries()) await sink.apply(map(encodeBlock({ number: at + 1, steps })));
    const survives = call({ address: A, suicide: true }, balance(address(1), 0, 9, Reason.SUICIDE_REFUND));
    await sink.apply(
      mapAt('0')(encodeBlock({ number: 5, steps: [transaction({}, call({}, balance(A, 0, 9), survives))] })),
    );

    const values = async (query) => (await sink.rows(query)).map(Object.values);
    expect(await values('SELECT * FROM written_storage ORDER BY 1')).toEqual([
      [A, word(2), word(5), '3'],
      [B, word(1), word(most), '1'],
    ]);
    expect(await values('SELECT * FROM balance_changes ORDER BY 2')).toEqual([
      [B, '2', `${most}`],
      [B, '3', '0'],
      [A, '5', null],
    ]);
    expect(await values('SELECT * FROM nonce_changes')).toEqual([[B, '2', `${2n ** 64n - 1n}`]]);
    expect(await values('SELECT * FROM code_changes')).toEqual([[B, '2', longCode]]);
    expect(await values('SELECT * FROM account_deletions')).toEqual([[A, '3']]);
    expect(await values('SELECT block_time FROM block_headers ORDER BY 1')).toEqual(
      upTo(6, 1).map((n) => [`${1_750_000_000 + n}`]),
    );
  });

  test.skipIf(!hasFireeth || !hasCorpus)(
    "in StreamingFast's server, it gives the devnet's known state",
    async (context) => {
      const { accounts, eth_getBlockByNumber: last } = corpusJson('devnet/answers-26.json');
      const fireeth = await startFireeth({ segment: 10 });
      const sessionManager = new Http2SessionManager(fireeth.endpoints.substreams);
      context.onTestFinished(() => Promise.all([sessionManager.abort(), fireeth.close()]));
      const recorded = upTo(27).map((number) => readFileSync(corpusPath(`devnet/blocks/oracle.${number}.binpb`)));
      await fireeth.addBlocks([...recorded, encodeBlock({ number: 27, ver: 3, parentHash: last.hash })]);

      const { modules } = fromBinary(PackageSchema, spkg);
      const params = mapperParams(resolveChain(1515, 'never'), Object.keys(accounts));
      modules.modules.find(({ name }) => name === 'db_out').inputs[0].input.value.value = params;
      const client = createClient(
        Stream,
        createGrpcTransport({ baseUrl: fireeth.endpoints.substreams, sessionManager }),
      );
      const request = {
        modules,
        outputModule: 'db_out',
        stopBlockNum: 27n,
        finalBlocksOnly: true,
        productionMode: true,
      };
      const sink = await startSink();
      for await (const { message } of client.blocks(request)) {
        if (message.case !== 'blockScopedData') continue;
        expect(message.value.output.mapOutput.typeUrl).toContain('sf.substreams.sink.database.v1.DatabaseChanges');
        await sink.apply(message.value.output.mapOutput.value);
      }

      expect(await sink.rows('SELECT count(*)::int FROM block_headers')).toEqual([{ count: 27 }]);
      expect(
        await sink.rows('SELECT hash, parent_hash, state_root FROM block_headers WHERE block_number = 26'),
      ).toEqual([{ hash: last.hash, parent_hash: last.parentHash, state_root: last.stateRoot }]);
      const known = Object.entries(accounts).flatMap(([address, { storage }]) =>
        Object.entries(storage).map(([slot, value]) => `${address} ${word(BigInt(slot))} ${word(BigInt(value))}`),
      );
      const written = await sink.rows('SELECT address, slot, value FROM written_storage');
      expect(known.length).toBeGreaterThan(10);
      expect(written.map((row) => Object.values(row).join(' ')).sort()).toEqual(known.sort());
    },
  );
});
