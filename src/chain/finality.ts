import { InputError } from './errors.js';

/** How sure it is that a block stays: the chain has finalized it, or so many blocks lie on top of it. */
export type Finality = 'finalized' | `confirmations:${number}`;

export const finalityOf = (confirmations: number | undefined): Finality =>
  confirmations === undefined ? 'finalized' : `confirmations:${confirmations}`;

const rank = (finality: Finality): number => (finality === 'finalized' ? Infinity : Number(finality.split(':')[1]));

export const weakestFinality = (levels: readonly Finality[]): Finality =>
  levels.reduce((weakest, level) => (rank(level) < rank(weakest) ? level : weakest), 'finalized');

/** `source` names one that delivers only final blocks. Without it, the chain is BSC. */
export function needlessConfirmations(source?: string): InputError {
  const reason = source ? `The ${source} source delivers only final blocks` : 'BSC finalizes blocks within seconds';
  return new InputError('bad_confirmations', `${reason}, so nothing weaker is accepted there. Drop --confirmations.`);
}
