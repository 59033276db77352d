// The files and arguments that users write.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { decodeFunctionData, encodeFunctionData, getAddress, parseAbi } from 'viem';
import { afterAll, describe, expect, test } from 'vitest';
import { parseAccountList } from '../../src/disk/account-list/account-list.js';
import { parseJsonText } from '../../src/disk/json.js';
import { creationEvent } from '../../src/events/discover-event.js';
import { abiCall } from '../../src/evm/abi/call.js';
import { AbiCatalog } from '../../src/evm/abi/catalog.js';
import { readAbi } from '../../src/evm/abi/file.js';
import { KeyBook } from '../../src/layout/keys.js';
import { readKeys } from '../../src/layout/keys-file.js';
import { readLayout } from '../../src/layout/layout-file.js';
import { findPlace, isOneValue, nameOf, parsePath, readValue } from '../../src/layout/path.js';
import { parseLayout } from '../../src/layout/solc-layout.js';
import { idOf, parseEnode } from '../../src/net/p2p/enode.js';
import { parseCalls } from '../../src/sync/track/tracked-call.js';
import { address, word } from '../support/hex.mjs';
import { compileSolidity } from '../support/solidity.mjs';
import { attempt, damaged, damagedJson, damagedText, fuzz } from './fuzz.js';

const root = mkdtempSync(join(tmpdir(), 'evm-state-fuzz-'));
afterAll(() => rmSync(root, { recursive: true }));

function saved(content) {
  writeFileSync(join(root, 'input'), content);
  return join(root, 'input');
}

const [A, B, C] = ['ab', 'cd', 'ef'].map((byte) => `0x${byte.repeat(20)}`);
const LISTS = [
  `${A}\n${getAddress(B)}\r\n${C}\n`,
  `# Pools\n${A}, ${B}; ${C} // the last\n/* ${address(1)} */`,
  `Name,Address,Balance\n"One, two",${A},1.5\nThree,"${B}",2e3\n`,
  `name;account\none;${A}\n`,
  JSON.stringify([A, B]),
  JSON.stringify({ accounts: [A, C] }),
  JSON.stringify({
    tokens: [
      { chainId: 56, address: A },
      { chainId: 1, address: B },
    ],
  }),
];
const eitherDamage = (random, json) =>
  random.below(3) ? JSON.stringify(damagedJson(random, json)) : damagedText(random, JSON.stringify(json));

test('a damaged account list is refused, or gives only addresses that it spells out', async () => {
  const outcomes = await fuzz('account lists', 1500, async (random) => {
    const text = damagedText(random, random.pick(LISTS));
    const result = await attempt(() => {
      const list = parseAccountList(text, 'The list');
      return Array.isArray(list) ? list : list(56);
    });
    for (const account of result.value ?? []) expect(text).toMatch(new RegExp(`${account.slice(2)}(?![0-9a-f])`, 'i'));
    return result;
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_accounts', 'bad_json']));
});

test('damaged JSON is refused, or reads as it does to JSON.parse', async () => {
  const json = JSON.stringify({ a: [1, -2.5e3, 'x\n"\\', null, true], b: { c: {}, d: [[]] } }, null, 1);
  const outcomes = await fuzz('JSON', 1000, async (random) => {
    const text = damagedText(random, json);
    const result = await attempt(() => JSON.stringify(parseJsonText(text, 'The file')));
    // Comments and trailing commas are allowed only here.
    const plain = await (async () => JSON.stringify(JSON.parse(text)))().catch(() => {});
    if (plain && result.value) expect(result.value).toBe(plain);
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_json']);
});

describe('storage by name', () => {
  const source = readFileSync(new URL('../layout/Kinds.sol', import.meta.url), 'utf8');
  const { abi, storageLayout } = compileSolidity('Kinds.sol', source, ['abi', 'storageLayout']).contracts['Kinds.sol']
    .Kinds;
  const layout = parseLayout(storageLayout, abi, 'The layout');

  /** A path from the top to a value, or some way towards one. */
  function pathIn(random, { type }, depth = 0) {
    if (depth > 6 || !['struct', 'array', 'mapping'].includes(type.kind) || type.members?.length === 0) return '';
    if (type.kind === 'struct') {
      const member = random.pick(type.members);
      return `${depth > 0 ? '.' : ''}${member.name}${pathIn(random, member, depth + 1)}`;
    }
    const key = { address: A, bool: 'true', string: '"a]"', bytes: '0x01', bytes4: '0x0000beef' }[type.key?.abi] ?? 1;
    return `[${key}]${pathIn(random, { type: type.item ?? type.value }, depth + 1)}`;
  }

  /** A place that is found has a name that leads to it again. */
  async function follow(top, path) {
    const read = async () => 2n;
    const place = await findPlace(top, parsePath(path), read);
    if (isOneValue(place)) await readValue(place, read);
    const again = await findPlace(top, parsePath(nameOf(place).path), read);
    expect([again.slot, again.shift, nameOf(place).slot.length]).toEqual([place.slot, place.shift, 66]);
  }

  test('a damaged path is refused, or finds a place', async () => {
    const outcomes = await fuzz('paths', 1000, (random) =>
      attempt(() => follow(layout, damagedText(random, pathIn(random, layout)))),
    );
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_storage_path']));
  });

  test('a damaged layout is refused, or can be followed', async () => {
    const outcomes = await fuzz('layouts', 200, (random) =>
      attempt(async () => {
        const file = random.pick([storageLayout, { contracts: { 'Kinds.sol': { Kinds: { storageLayout } } } }]);
        const { layout: read } = await readLayout(saved(eitherDamage(random, file)));
        for (const path of random.list(20, () => pathIn(random, read))) await attempt(() => follow(read, path));
      }),
    );
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_input', 'bad_layout']));
  });

  test('a damaged list of keys is refused by name, or read', async () => {
    const lists = [...LISTS, `-300\n0x0000beef\n"a ""b""",${2n ** 255n}\n\\x${A.slice(2)}`];
    const book = () => new KeyBook(layout.type, []);
    let keys = book();
    const outcomes = await fuzz('lists of keys', 400, (random) => {
      if (random.below(100) === 0) keys = book();
      return attempt(() => readKeys(saved(damagedText(random, random.pick(lists))), keys));
    });
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_json', 'bad_keys']));
  });
});

describe('the ABI', () => {
  const CALL = 'swap((address,int24,bytes)[],uint8[2],string,bool,bytes4)(uint256,string[]); error Low(uint256 least)';
  const ARGUMENTS = [`[(${A},-5,0x01),(${B},0x10,0x)]`, '[1, 255]', 'text', 'true', '0x01020304'];
  const EVENT = 'Made(address indexed from, string indexed tag, address child, (uint8,string)[] rest)';
  const ABI = parseAbi([
    `event ${EVENT}`,
    'error Low(uint256 least)',
    'function f((int8,bytes)[] a) returns (string[])',
  ]);

  test('a damaged signature or argument is refused, or gives calldata that a library reads back', async () => {
    const outcomes = await fuzz('ABI arguments', 1000, async (random) => {
      const words = [CALL, ...ARGUMENTS];
      const at = random.pick([0, 0, 1, 1, 1, 2, 3, 4, 5]);
      const [signature, ...args] = words.with(at, damagedText(random, words[at]));
      const result = await attempt(() => abiCall(signature, args));
      if (result.refusal) return result;
      const { data, declared: abi, decode } = result.value;
      expect(encodeFunctionData({ abi, ...decodeFunctionData({ abi, data }) })).toBe(data);
      await attempt(() => decode(`0x${damaged(random, Buffer.from(data.slice(10), 'hex')).toString('hex')}`));
    });
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_argument', 'bad_signature']));
  });

  test('a damaged file is refused, or describes damaged data without failing', async () => {
    const input = encodeFunctionData({ abi: ABI, functionName: 'f', args: [[[-1, '0x01']]] });
    const { topic } = creationEvent(EVENT, 'child');
    const outcomes = await fuzz('ABI files', 400, (random) =>
      attempt(async () => {
        const catalog = new AbiCatalog(await readAbi(saved(eitherDamage(random, random.pick([ABI, { abi: ABI }])))));
        const data = damaged(random, Buffer.from(input.slice(10), 'hex')).toString('hex');
        const log = { topics: [topic, word(A), word(2)], data: `0x${word(B).slice(2)}${data}` };
        expect(catalog.call(input.slice(0, 10) + data) ?? 'f(').toMatch(/^f\(/);
        expect([catalog.event(log)?.event ?? 'Made', catalog.log(log) ?? 'Made(']).toEqual([
          'Made',
          expect.stringMatching(/^Made\(/),
        ]);
        catalog.result(input, `0x${data}`);
      }),
    );
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_input', 'bad_json']));
  });

  test("a factory's damaged event is refused, or finds the address that a log holds", async () => {
    const outcomes = await fuzz('events', 400, (random) =>
      attempt(() => {
        const { childOf } = creationEvent(damagedText(random, EVENT), 'from');
        expect([A, B]).toContain(childOf({ topics: [word(0), word(A), word(A)], data: word(B) }, 1));
      }),
    );
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_event']));
  });
});

test('a damaged list of calls is refused, or is well formed', async () => {
  const calls = [
    { to: A, from: B, data: '0x01', value: '0x1', gas: '0x5208', chainId: '0x38' },
    { to: C, input: '0x' },
  ];
  const outcomes = await fuzz('lists of calls', 600, async (random) => {
    const result = await attempt(() => parseCalls(damagedJson(random, calls), 'The list'));
    for (const { to, data } of result.value ?? []) expect(`${to} ${data}`).toMatch(/^0x[0-9a-f]{40} 0x([0-9a-f]{2})*$/);
    return result;
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_input']));
});

test("a peer's damaged name is refused, or has its key", async () => {
  const id = idOf(Buffer.alloc(32, 1));
  const outcomes = await fuzz('enodes', 400, async (random) => {
    const result = await attempt(() =>
      parseEnode(damagedText(random, `enode://${id.toString('hex')}@127.0.0.1:30303`)),
    );
    if (result.value) expect(result.value.id).toEqual(id);
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_peer']);
});
