// What BSC's finality votes cost: `node bench/votes.mjs [EPOCHS]`. The chain has mainnet's shape and real signatures, and
// its node is an object in this process, so the figures hold no HTTP.
import { RLP } from '@ethereumjs/rlp';
import { decodeHeader, headerFields } from '../dist/chain/header.js';
import { EMPTY_ROOT, toHex, ZERO_HASH } from '../dist/chain/hex.js';
import { openLightClient } from '../dist/proofs/consensus/light-client.js';
import { epochPart, extraDataOf } from '../test/support/bsc-genesis.mjs';
import { address } from '../test/support/hex.mjs';
import { attestation, validators } from '../test/support/votes.mjs';

const EPOCHS = Number(process.argv[2] ?? 192);
const BLOCKS = 100;
const FIRST = 100_000_000;
/** In the middle of its epoch. */
const TRUSTED = FIRST + 1500;
const CANDIDATES = validators(...Array.from({ length: 45 }, (_, at) => at + 1));
const VOTERS = [...Array(19).keys()];
const started = Math.floor(Date.now() / 1000) - 3600;

/** 18 validators stay, and three of the others take turns. */
function setAt(number) {
  const turn = 18 + 3 * (Math.floor(number / 1000) % 9);
  return [...CANDIDATES.slice(0, 18), ...CANDIDATES.slice(turn, turn + 3)];
}

const byNumber = new Map();
const byHash = new Map();

function add(number, votes = '') {
  const extra = extraDataOf((number % 1000 === 0 ? epochPart(setAt(number), 8) : '') + votes);
  const parent = byNumber.get(number - 1)?.hash ?? ZERO_HASH;
  const opening = [parent, ZERO_HASH, address(1), EMPTY_ROOT, EMPTY_ROOT, EMPTY_ROOT, new Uint8Array(256), 2];
  const rlp = toHex(RLP.encode([...opening, number, 55e6, 0, started, extra, ZERO_HASH, new Uint8Array(8)]));
  const block = headerFields(rlp);
  byNumber.set(number, block);
  byHash.set(block.hash, block);
  return decodeHeader(rlp);
}

/** The block, its child, and the header whose votes finalize it. */
function finalize(number) {
  const signers = setAt(number + 1 - 88).slice(0, VOTERS.length);
  add(number + 2, attestation(add(number), add(number + 1), VOTERS, signers));
  return number;
}

for (let number = FIRST; number <= TRUSTED; number++) add(number);
const steps = Array.from({ length: BLOCKS + 1 }, (_, at) => finalize(TRUSTED + 1 + 3 * at));
for (let epoch = 1; epoch <= EPOCHS; epoch++) finalize(FIRST + 1000 * (1 + epoch));
const last = finalize(FIRST + 1000 * (1 + EPOCHS) + 500);

let [final, requests] = [0, 0];
const rpc = {
  async request(_method, [name]) {
    requests++;
    return byHash.get(name) ?? byNumber.get({ latest: final + 2, finalized: final }[name] ?? Number(name)) ?? null;
  },
};
const client = await openLightClient({ rpc, chainId: 56, trustedHash: byNumber.get(TRUSTED).hash });

async function measure(what, finals, count = finals.length) {
  const [cpu, loop, before] = [process.cpuUsage(), performance.eventLoopUtilization(), requests];
  for (final of finals) if ((await client.newestFinal()).number !== final) throw new Error(`${final} was not proven.`);
  const { user, system } = process.cpuUsage(cpu);
  const each = (total) => Number((total / count).toFixed(1));
  const main = performance.eventLoopUtilization(loop).active;
  return { what, requests: each(requests - before), cpu_ms: each((user + system) / 1000), main_thread_ms: each(main) };
}

console.table([
  await measure('the first block, from the trusted hash', steps.slice(0, 1)),
  await measure('each further block', steps.slice(1)),
  await measure(`each of ${EPOCHS} epochs`, [last], EPOCHS),
]);
