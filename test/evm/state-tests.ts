// Runs the official state tests on an engine. Their expected states are compared account by account.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliDecompressSync } from 'node:zlib';
import { RLP } from '@ethereumjs/rlp';
import { keccak, toBytes, ZERO_HASH } from '../../src/chain/hex.js';
import { FORKS, reaches } from '../../src/chain/rules/forks.js';
import { logsOf, transact } from '../../src/evm/transaction.js';
import { AS_IN_A_BLOCK, plainRules, sessionOn, storageOf } from './engines.js';

const forkOf = (name) => (name === 'ConstantinopleFix' ? 'petersburg' : name.toLowerCase());

/** The cases from Byzantium on, of the tests for which `isChosen` says so. */
export function* stateTests(folder, file, isChosen = () => true) {
  for (const line of brotliDecompressSync(readFileSync(join(folder, file)))
    .toString()
    .split('\n')) {
    if (!line || !isChosen()) continue;
    const test = JSON.parse(line);
    for (const [name, posts] of Object.entries(test.post)) {
      if (FORKS.includes(forkOf(name))) for (const post of posts) yield { ...test, network: name, post };
    }
  }
}

export const stateTestFiles = (folder) => readdirSync(folder).filter((file) => file.endsWith('.jsonl.br'));

function rulesOf({ env, network, config }) {
  const fork = forkOf(network);
  const header = {
    miner: env.currentCoinbase,
    number: env.currentNumber,
    timestamp: env.currentTimestamp,
    gasLimit: env.currentGasLimit,
    difficulty: reaches(fork, 'paris') ? '0x0' : env.currentDifficulty,
    mixHash: env.currentRandom ?? ZERO_HASH,
    baseFeePerGas: reaches(fork, 'london') ? env.currentBaseFee : undefined,
    excessBlobGas: env.currentExcessBlobGas,
  };
  const fraction = config.blobSchedule?.[network]?.baseFeeUpdateFraction;
  return { ...plainRules(Number(config.chainid), fork, header), blobFraction: fraction && BigInt(fraction) };
}

function callOf({ transaction: tx, post: { indexes } }) {
  const numbers = (fields) => Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, BigInt(value)]));
  return {
    from: tx.sender,
    to: tx.to || undefined,
    data: tx.data[indexes.data],
    ...numbers({ gas: tx.gasLimit[indexes.gas], value: tx.value[indexes.value], nonce: tx.nonce }),
    ...numbers({ feeCap: tx.gasPrice ?? tx.maxFeePerGas, tip: tx.gasPrice ?? tx.maxPriorityFeePerGas }),
    accessList: tx.accessLists?.[indexes.data] ?? undefined,
    authorizations: tx.authorizationList?.map(({ address, chainId, nonce, yParity, r, s }) => ({
      address,
      ...numbers({ chainId, nonce, yParity, r, s }),
    })),
    blobHashes: tx.blobVersionedHashes,
    blobFeeCap: tx.maxFeePerBlobGas && BigInt(tx.maxFeePerBlobGas),
  };
}

/** What a block refuses of a signed transaction, and a call does not have: its envelope's type, and its share of the block. */
function misfitsBlock(test, call) {
  const type = Number(test.post.txbytes.slice(0, 4));
  const needs = { 1: 'berlin', 2: 'london' }[type] ?? 'byzantium';
  const mostBlobs = Number(test.config.blobSchedule?.[test.network]?.max ?? 0);
  const hasRoom = call.gas <= BigInt(test.env.currentGasLimit) && (call.blobHashes?.length ?? 0) <= mostBlobs;
  return !hasRoom || !reaches(forkOf(test.network), needs);
}

/** An empty account and none are the same to a call, so neither is listed. */
function stateAfter(session, test) {
  const state = {};
  const used = new Map([...session.touched()].map(({ address, slots }) => [address, slots]));
  for (const address of new Set([...Object.keys(test.pre), ...used.keys()])) {
    const account = session.account(address);
    const slots = [...storageOf(test.pre[address] ?? {}).keys(), ...(used.get(address) ?? [])];
    const storage = Object.fromEntries(slots.map((slot) => [slot, session.storageAt(account, slot)]));
    state[address] = {
      nonce: session.nonceOf(account),
      balance: session.balanceOf(account),
      code: session.codeOf(account),
      storage,
    };
  }
  return state;
}

const canonical = (state) =>
  Object.entries(state)
    .map(([address, account]) => [
      address,
      BigInt(account.nonce),
      BigInt(account.balance),
      account.code,
      [...storageOf(account)].sort(),
    ])
    .filter(([, nonce, balance, code]) => nonce || balance || code !== '0x')
    .map((fields) => fields.join(' '))
    .sort();

/** What is wrong with the engine's result, if anything. */
export function check(engine, test) {
  const { expectException, state, logs } = test.post;
  const call = callOf(test);
  if (misfitsBlock(test, call)) return expectException ? undefined : 'it does not fit its block';
  const session = sessionOn(engine, test.pre, rulesOf(test));
  try {
    transact(session, call, AS_IN_A_BLOCK);
  } catch (error) {
    return expectException && error.code === 'invalid_call' ? undefined : String(error);
  }
  if (expectException) return `it ran, but is invalid: ${expectException}`;
  const items = logsOf(session).map(({ address, topics, data }) => [
    toBytes(address),
    topics.map(toBytes),
    toBytes(data),
  ]);
  if (keccak(RLP.encode(items)) !== logs) return 'its logs differ';
  const [found, expected] = [canonical(stateAfter(session, test)), canonical(state)];
  const at = expected.findIndex((account, index) => account !== found[index]);
  if (at < 0 && found.length === expected.length) return undefined;
  return `it has ${found.at(at)?.slice(0, 600)} for ${expected.at(at)?.slice(0, 600)}`;
}
