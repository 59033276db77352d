import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { VerificationError } from '../../src/chain/errors.js';
import { decodeHeader, headerFields } from '../../src/chain/header.js';
import { EMPTY_CODE_HASH, EMPTY_ROOT, keccak, toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { proveAccount } from '../../src/proofs/account-proof.js';
import { encodeBundle, verifyBundle } from '../../src/proofs/bundle.js';
import { captureProofs } from '../../src/proofs/capture.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { startAnswersNode } from '../support/answers-node.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';

const ANSWERS = [
  'devnet/answers-12',
  'devnet/answers-26',
  'ethereum-genesis/answers-4999',
  'ethereum-genesis/answers-9999',
];

const filesIn = (folder) => readdirSync(corpusPath(folder)).map((name) => `${folder}/${name}`);
const recorded = (name) => corpusJson(name)[0].response.result;
const hiveReply = (name) => JSON.parse(/^<< (.*)$/m.exec(readFileSync(corpusPath(name), 'utf8'))[1]).result;

function changeByte(hex, at) {
  const bytes = toBytes(hex);
  bytes[at % bytes.length] ^= 1;
  return toHex(bytes);
}

function blocks() {
  return [
    corpusJson('bsc-headers/bsc-121294292-header.json'),
    ...corpusJson('bsc-headers/parlia-headers.json').flatMap(({ header, child }) => [header, child]),
    ...filesIn('bsc-proofs').map((name) => corpusJson(name).header),
    ...filesIn('eth-headers').flatMap(filesIn).map(recorded),
    ...['1000', '17000000', '17300000'].map((number) => corpusJson(`eth-proofs/chainstorage/header_${number}.json`)),
    corpusJson('eth-proofs/helios/block.json'),
    ...filesIn('hive-chain/eth_getBlockByNumber').map(hiveReply),
    ...ANSWERS.map((name) => corpusJson(`${name}.json`).eth_getBlockByNumber),
  ].filter((block) => block?.parentHash);
}

/** Each as an eth_getProof reply, with the state root that it must meet. */
function proofs() {
  const bsc = filesIn('bsc-proofs').map((name) => {
    const { header, header_rlp, accounts, account, address, accountProof } = corpusJson(name);
    const { stateRoot } = header_rlp ? decodeHeader(header_rlp) : header;
    return { stateRoot, ...(accounts ? Object.values(accounts)[0].proof : { address, accountProof, ...account }) };
  });
  const chainstorage = filesIn('eth-proofs/chainstorage')
    .filter((name) => name.includes('account_proof'))
    .map((name) => {
      const { stateRoot } = corpusJson(name.replace(/account_proof.*_/, 'header_'));
      return { stateRoot, ...corpusJson(name) };
    });
  // These come without a header, so their first node stands for the root.
  const erigon = filesIn('eth-proofs/erigon')
    .map(recorded)
    .map((reply) => ({ stateRoot: keccak(toBytes(reply.accountProof[0])), ...reply }));
  const helios = (name) => corpusJson(`eth-proofs/helios/${name}.json`);
  const heliosProofs = Object.entries({ proof: 'account', block_miner_proof: 'block_miner_account' })
    .flatMap(([reply, other]) => [helios(reply), { ...helios(reply), accountProof: helios(other).accountProof }])
    .map((reply) => ({ stateRoot: helios('block').stateRoot, ...reply }));
  const hiveRoot = hiveReply('hive-chain/eth_getBlockByNumber/get-latest.io').stateRoot;
  const hive = filesIn('hive-chain/eth_getProof').map((name) => ({ stateRoot: hiveRoot, ...hiveReply(name) }));
  const answers = ANSWERS.map((name) => corpusJson(`${name}.json`)).flatMap(({ eth_getBlockByNumber, accounts }) =>
    Object.values(accounts).map(({ eth_getProof }) => ({ stateRoot: eth_getBlockByNumber.stateRoot, ...eth_getProof })),
  );
  return [...bsc, ...chainstorage, ...erigon, ...heliosProofs, ...hive, ...answers];
}

describe.skipIf(!hasCorpus)('real headers', () => {
  it('hash to their block hashes in every shape, and decode back to the same fields', () => {
    const shapes = new Set();
    for (const block of blocks()) {
      const header = headerFromBlock(block);
      const { hash, parentHash, stateRoot, number, timestamp } = block;
      expect(header).toMatchObject({ hash, parentHash, stateRoot, number: +number, timestamp: +timestamp });
      const fields = headerFields(header.rlp);
      expect(block).toMatchObject(fields);
      shapes.add(Object.keys(fields).length - 1);
    }
    expect([...shapes].sort()).toEqual([15, 16, 17, 19, 20, 21]);
  });

  it('encode to the bytes that BSC recorded', () => {
    for (const { header, rlp } of corpusJson('bsc-headers/parlia-headers.json')) {
      expect(headerFromBlock(header).rlp).toBe(rlp);
    }
    const { header, header_rlp } = corpusJson('bsc-proofs/bsc-121488421-absent-derived.json');
    expect(decodeHeader(header_rlp)).toMatchObject({ hash: header.hash, number: header.number });
  });

  it('fail with one byte changed in any field', () => {
    for (const block of blocks()) {
      for (const [name, value] of Object.entries(headerFields(headerFromBlock(block).rlp))) {
        const changed = value === '0x' ? '0x00' : value.slice(0, -1) + (value.endsWith('1') ? '2' : '1');
        expect(() => headerFromBlock({ ...block, [name]: changed }), name).toThrow(VerificationError);
      }
    }
  });
});

describe.skipIf(!hasCorpus)('real account proofs', () => {
  it('give the fields that their nodes reported, absence included', async () => {
    const seen = new Set();
    for (const { stateRoot, address, accountProof, ...claimed } of proofs()) {
      const leaf = proveAccount(stateRoot, address, new NodeSet(accountProof));
      const orEmpty = (hash, empty) => (!hash || hash === ZERO_HASH ? empty : hash);
      expect(leaf).toMatchObject({
        nonce: BigInt(claimed.nonce ?? 0),
        balance: BigInt(claimed.balance ?? 0),
        codeHash: orEmpty(claimed.codeHash, EMPTY_CODE_HASH),
        storageRoot: orEmpty(claimed.storageHash, EMPTY_ROOT),
        proof: accountProof,
      });
      seen.add(leaf.exists);
    }
    expect(seen).toEqual(new Set([true, false]));
  });

  it('fail with one byte changed in any node, or when cut short anywhere', () => {
    let offset = 0;
    for (const { stateRoot, address, accountProof } of proofs()) {
      for (const [index, node] of accountProof.entries()) {
        offset += 37;
        for (const bad of [accountProof.with(index, changeByte(node, offset)), accountProof.slice(0, index)]) {
          expect(() => proveAccount(stateRoot, address, new NodeSet(bad))).toThrow(VerificationError);
        }
      }
    }
    expect(offset).toBeGreaterThan(0);
  });

  it.each(ANSWERS)('are captured from a node that serves %s', async (name) => {
    const answers = corpusJson(`${name}.json`);
    const node = await startAnswersNode(answers);
    const bundle = await captureProofs(openRpc(node.url), { accounts: Object.keys(answers.accounts) }).finally(
      node.close,
    );
    expect(bundle.header.hash).toBe(answers.eth_getBlockByNumber.hash);
    expect(bundle.accounts.map(({ address }) => address)).toEqual(Object.keys(answers.accounts).sort());
    for (const { address, exists, code } of bundle.accounts) {
      expect({ exists, eth_getCode: code }).toEqual({
        exists: answers.accounts[address].exists,
        eth_getCode: answers.accounts[address].eth_getCode,
      });
    }
    expect(verifyBundle(JSON.parse(JSON.stringify(encodeBundle(bundle))), 'The bundle')).toEqual(bundle);
  });
});
