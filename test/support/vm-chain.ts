import { createBlock } from '@ethereumjs/block';
import { Common, Mainnet } from '@ethereumjs/common';
import { getMerkleStateProof } from '@ethereumjs/statemanager';
import { createEOACode7702Tx, createFeeMarket1559Tx } from '@ethereumjs/tx';
import {
  Account,
  bigIntToHex,
  createAddressFromPrivateKey,
  createAddressFromString,
  eoaCode7702SignAuthorization,
  generateAddress2,
} from '@ethereumjs/util';
import { createVM, runTx } from '@ethereumjs/vm';
import { decodeHeader } from '../../src/chain/header.js';
import { toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { proveAccount, withCode } from '../../src/proofs/account-proof.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { address, call, encodeBlock, transaction, word } from './firehose.js';
import { seeded } from './seeded.mjs';
import { BRANCHES, FATAL_BRANCH, factory, programWriter } from './vm-programs.js';
import { RecordingState } from './vm-recorder.js';

export const FORKS = ['shanghai', 'cancun', 'prague'];
const BLOCKS_PER_FORK = 6;
const timeOf = (number) => 1_700_000_000 + 12 * number;
export const VM_CHAIN = { id: 1, name: 'ethereum', cancunTime: timeOf(1 + BLOCKS_PER_FORK), parlia: false };

const USERS = [1, 2, 3].map((n) => toBytes(word(n))).map((key) => ({ key, at: `${createAddressFromPrivateKey(key)}` }));
const CONTRACTS = [0, 1, 2, 3, 4].map((n) => address(0xc000 + n));
const [FACTORY, UNUSED, COINBASE] = [0xfac7, 0xb1a2, 0xfee].map(address);
/** Enough for the first contract to be cut into subtrees. */
const MANY_SLOTS = 270;
const vmAddress = createAddressFromString;

/** Seeded random transactions on @ethereumjs/vm, in a chain that passes through the three forks. */
export class VmChain {
  /** `{ number, fork, header, bytes, transactions }`, where `bytes` is the Firehose block. */
  blocks = [];
  programs = 0;
  #state = new RecordingState();
  #random;
  #targets = [...CONTRACTS, ...CONTRACTS, ...USERS.map((user) => user.at), UNUSED];
  #writer;
  /** The addresses at which the factory creates. */
  #mortals;

  static async run(seed, producer) {
    const chain = new VmChain();
    chain.#state.producer = producer;
    chain.#random = seeded(seed);
    chain.#writer = programWriter(chain.#random, chain.#targets);
    for (const fork of FORKS) {
      const common = new Common({ chain: Mainnet, hardfork: fork });
      if (chain.blocks.length === 0) await chain.#genesis(common);
      const vm = await createVM({ common, stateManager: chain.#state });
      chain.#state.watch(vm.evm);
      for (let count = 0; count < BLOCKS_PER_FORK; count++) await chain.#mine(vm);
    }
    return chain;
  }

  /** Every account that had a record, reverted or not. */
  get accounts() {
    return [...this.#state.touched].sort();
  }

  /** Proofs from the VM's own state trie. */
  async bundle(accounts, number) {
    const { header } = this.blocks[number];
    await this.#state.setStateRoot(toBytes(header.stateRoot));
    const proven = [];
    for (const account of accounts) {
      const { accountProof } = await getMerkleStateProof(this.#state, vmAddress(account));
      const leaf = proveAccount(header.stateRoot, account, new NodeSet(accountProof));
      proven.push(withCode(leaf, toHex(await this.#state.getCode(vmAddress(account)))));
    }
    return { chainId: VM_CHAIN.id, header, headerTrust: 'provider', finality: 'finalized', accounts: proven };
  }

  async #genesis(common) {
    const state = this.#state;
    const inits = [0, 1].map(() => this.#writer.mortalInit());
    this.#mortals = inits.map((init) =>
      toHex(generateAddress2(toBytes(FACTORY), Buffer.alloc(32), toBytes(`0x${init}`))),
    );
    this.#targets.push(...this.#mortals, FACTORY);
    const codes = [[FACTORY, factory(inits)], ...CONTRACTS.map((account) => [account, this.#writer.runtime()])];
    this.programs += inits.length + codes.length;
    const steps = await state.record(undefined, async () => {
      await state.putAccount(vmAddress(COINBASE), new Account(0n, 1n));
      for (const { at } of USERS) await state.putAccount(vmAddress(at), new Account(0n, 10n ** 24n));
      for (const [account, code] of codes) {
        await state.putAccount(vmAddress(account), new Account(1n, 5000n));
        await state.putCode(vmAddress(account), toBytes(`0x${code}`));
        for (let slot = 0; slot < (account === CONTRACTS[0] ? MANY_SLOTS : 4); slot++) {
          await state.putStorage(vmAddress(account), toBytes(word(slot)), toBytes(word(slot + 1)));
        }
      }
    });
    await this.#seal(common, [transaction({ from: address(0) }, call({ address: address(0) }, ...steps))]);
  }

  #block(common, fields = {}) {
    const number = this.blocks.length;
    const parentHash = this.blocks.at(-1)?.header.hash ?? ZERO_HASH;
    const header = { number, parentHash, timestamp: timeOf(number), coinbase: COINBASE, gasLimit: 30_000_000 };
    return createBlock({ header: { ...header, baseFeePerGas: 7, ...fields } }, { common });
  }

  async #seal(common, transactions) {
    const sealed = this.#block(common, { stateRoot: await this.#state.getStateRoot() });
    const header = decodeHeader(toHex(sealed.header.serialize()));
    const { number, hash, parentHash, stateRoot, timestamp } = header;
    const { ver } = this.#state.producer;
    const bytes = encodeBlock({ number, hash, parentHash, stateRoot, timestamp, ver, steps: transactions });
    this.blocks.push({ number, fork: common.hardfork(), header, bytes, transactions });
  }

  async #mine(vm) {
    const transactions = [];
    for (let moves = 1 + this.#random.below(4); moves > 0; moves--) {
      for (const fields of await this.#move(vm.common)) transactions.push(await this.#send(vm, fields));
    }
    await this.#seal(vm.common, transactions);
  }

  /** The fields of one or a few transactions. */
  async #move(common) {
    const { below, pick } = this.#random;
    const visit = (to, branch = below(BRANCHES)) => ({ to, data: Buffer.alloc(branch), value: pick([0, 0, 500]) });
    const kind = below(common.isActivatedEIP(7702) ? 8 : 5);
    if (kind < 2) return [visit(pick(this.#targets))];
    if (kind < 4) {
      this.programs++;
      return [{ data: `0x${this.#writer.init()}`, value: pick([0, 900, 900]) }];
    }
    if (kind === 4) {
      const which = below(this.#mortals.length);
      const [create, use, destroy] = [
        visit(FACTORY, which),
        ...[0, FATAL_BRANCH].map((n) => visit(this.#mortals[which], n)),
      ];
      return pick([
        [create, use],
        [create, destroy, use],
        [destroy, create],
        [create, destroy, create],
      ]);
    }
    const [sender, authority] = [await this.#solventUser(), pick(USERS.slice(1))];
    const authorizationList = [];
    let next = (await this.#state.getAccount(vmAddress(authority.at))).nonce + (sender === authority ? 1n : 0n);
    for (let count = 1 + below(2); count > 0; count--) {
      const nonce = below(6) === 0 ? next + 9n : next++;
      const fields = { chainId: '0x1', address: pick([address(0), pick(CONTRACTS), pick(this.#targets)]) };
      authorizationList.push(
        eoaCode7702SignAuthorization({ ...fields, nonce: nonce ? bigIntToHex(nonce) : '0x' }, authority.key),
      );
    }
    return [{ ...visit(pick([authority.at, authority.at, pick(CONTRACTS)])), sender, authorizationList }];
  }

  /** A delegated user may give everything away. The first one never delegates. */
  async #solventUser() {
    const user = this.#random.pick(USERS);
    return (await this.#state.getAccount(vmAddress(user.at))).balance > 10n ** 9n ? user : USERS[0];
  }

  async #send(vm, { sender, ...fields }) {
    const { common } = vm;
    sender ??= await this.#solventUser();
    const { nonce } = await this.#state.getAccount(vmAddress(sender.at));
    const gasLimit = fields.to && this.#random.below(6) === 0 ? 75_000 : 4_000_000;
    const fees = { gasLimit, maxFeePerGas: 20, maxPriorityFeePerGas: this.#random.below(3) };
    const create = fields.authorizationList ? createEOACode7702Tx : createFeeMarket1559Tx;
    const tx = create({ ...fields, ...fees, nonce }, { common }).sign(sender.key);
    const steps = await this.#state.record(sender.at, async () => {
      const { createdAddress, execResult } = await runTx(vm, { tx, block: this.#block(common) });
      if (createdAddress && !execResult.exceptionError) this.#targets.push(String(createdAddress));
    });
    return transaction({ from: sender.at, nonce, type: tx.type }, ...steps);
  }
}
