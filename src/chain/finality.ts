/** How sure it is that a block stays: the chain has finalized it, or so many blocks lie on top of it. */
export type Finality = 'finalized' | `confirmations:${number}`;

export const finalityOf = (confirmations: number | undefined): Finality =>
  confirmations === undefined ? 'finalized' : `confirmations:${confirmations}`;

const rank = (finality: Finality): number => (finality === 'finalized' ? Infinity : Number(finality.split(':')[1]));

export const weakestFinality = (levels: readonly Finality[]): Finality =>
  levels.reduce((weakest, level) => (rank(level) < rank(weakest) ? level : weakest), 'finalized');
