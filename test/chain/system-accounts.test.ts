import { describe, expect, it } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { toWord } from '../../src/chain/hex.js';
import { forkReads } from '../../src/chain/rules/fork-reads.js';
import { systemAccountsOf } from '../../src/chain/rules/schedule.js';
import { assertTraceable, HISTORY_CONTRACT, historyWrites } from '../../src/chain/rules/system-accounts.js';
import { headerOf } from '../evm/blocks.js';
import { address } from '../support/hex.mjs';

const parentHash = toWord(7n);
const OTHER = resolveChain(1337, 0);
const slotsOf = (chain, header) => historyWrites(chain, { parentHash, ...header }).map(({ slot }) => Number(slot));

describe('the EIP-2935 write', () => {
  it.each([
    ['bsc', 1742436600],
    ['bsc-testnet', 1740452880],
    ['ethereum', 1746612311],
  ])('begins on %s with the first Prague block, whatever fields the source gives', (name, timestamp) => {
    const chain = resolveChain(name);
    expect(slotsOf(chain, { number: 10, timestamp: timestamp - 1, requestsHash: parentHash })).toEqual([]);
    expect(historyWrites(chain, { number: 10, timestamp, parentHash })).toEqual([
      { address: HISTORY_CONTRACT, slot: toWord(9n), value: parentHash },
    ]);
  });

  it('follows requestsHash on other chains, skips genesis, and wraps after 8,191 blocks', () => {
    const prague = (number) => slotsOf(OTHER, { number, timestamp: 0, requestsHash: parentHash });
    expect([0, 1, 8191, 8192].map(prague)).toEqual([[], [0], [8190], [0]]);
    expect(slotsOf(OTHER, { number: 5, timestamp: 2e9, requestsHash: null })).toEqual([]);
  });
});

describe('accounts that system calls write', () => {
  it.each([
    ['EIP-4788', '0x000f3df6d732807ef1319fb7b8bb8522d0beac02'],
    ['EIP-7002', '0x00000961ef480eb55e80d19ad83579a64c007002'],
    ['EIP-7251', '0x0000bbddc7ce488642fb579f8b00f3a590007251'],
    ['EIP-8282', '0x0000bff46984e3725691fa540a8c7589300d8282'],
    ['EIP-8282', '0x000064d678505ad48f8ccb093bc65613800e8282'],
  ])('are refused by name, except on BSC, which makes no %s call', (name, address) => {
    const refusal = { exitCode: 4, message: expect.stringMatching(`${address}.*${name}.*substreams`) };
    for (const chain of [OTHER, resolveChain('ethereum')]) {
      expect(() => assertTraceable(chain, [HISTORY_CONTRACT, address])).toThrow(expect.objectContaining(refusal));
    }
    expect(() => assertTraceable(resolveChain('bsc'), [HISTORY_CONTRACT, address])).not.toThrow();
  });

  it('are traced where a fork of BSC replaces only their code', () => {
    const replaced = [0x1000, 0x1001, 0x2002, 0x2004, 0x2007, '0x7020000000000000000000000000000000000001'].map(
      address,
    );
    expect(systemAccountsOf(56).map((account) => account.address)).toEqual(expect.arrayContaining(replaced));
    expect(() => assertTraceable(resolveChain('bsc'), replaced)).not.toThrow();
  });

  it("are among the extras from Amsterdam's first header on", () => {
    const slotsAt = (appended) => forkReads(headerOf({ appended })).get('0x000064d678505ad48f8ccb093bc65613800e8282');
    expect([slotsAt(6), slotsAt(7)?.map(Number)]).toEqual([undefined, [0, 1, 2, 3]]);
  });
});
