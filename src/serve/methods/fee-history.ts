import { type HeaderFields, headerFields } from '../../chain/header.js';
import { toQuantity } from '../../chain/hex.js';
import { ETHEREUM } from '../../chain/rules/descriptions.js';
import { BLOCKHASH_REACH } from '../../chain/rules/fork-reads.js';
import { baseFeeAfter } from '../../chain/rules/fork-rules.js';
import { descriptionOf } from '../../chain/rules/schedule.js';
import type { FoundBlock } from './blocks.js';

/** The base fee of a block's child, on the chains whose rule for it is built in. */
function nextBaseFee(chainId: number, header: HeaderFields): bigint | undefined {
  if (header.baseFeePerGas === undefined) return undefined;
  if (descriptionOf(chainId)?.parlia && header.baseFeePerGas === '0x0') return 0n;
  return chainId === ETHEREUM.id ? baseFeeAfter(header) : undefined;
}

/**
 * eth_feeHistory, as far as headers give it. It has no `reward`, which takes receipts. A reply ends with the base fee of
 * the block after its range, so where that is not known, the range ends one block early.
 */
export async function feeHistory({ header, view }: FoundBlock, count: number): Promise<object> {
  const back = view.header.number - header.number;
  const ancestors = await view.ancestors(Math.min(back + count, BLOCKHASH_REACH));
  const line = [view.header, ...ancestors].map(({ rlp }) => headerFields(rlp));
  const feeOf = (block: HeaderFields | undefined) => block?.baseFeePerGas ?? '0x0';
  const derived = back === 0 ? nextBaseFee(view.chainId, line[0] as HeaderFields) : undefined;
  const newest = derived === undefined ? Math.max(back, 1) : 0;
  const blocks = line.slice(newest, newest + count).reverse();
  return {
    oldestBlock: toQuantity(view.header.number - newest - blocks.length + 1),
    baseFeePerGas: [...blocks.map(feeOf), derived === undefined ? feeOf(line[newest - 1]) : toQuantity(derived)],
    gasUsedRatio: blocks.map(({ gasUsed, gasLimit }) => Number(gasUsed) / Number(gasLimit)),
  };
}
