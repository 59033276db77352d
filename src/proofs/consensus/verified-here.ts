// Anyone can write `consensus` into a proofs file, so the label holds only where the votes were verified.
import type { Header } from '../../chain/header.js';
import { addToLedger, isInLedger } from '../../disk/ledger.js';
import type { ProofBundle } from '../bundle.js';

type Block = Pick<ProofBundle, 'chainId' | 'header'>;

const inThisProcess = new WeakSet<Header>();

const entryOf = ({ chainId, header }: Block): string => `${chainId} ${header.hash}`;

export const markVerified = (header: Header): void => void inThisProcess.add(header);

/** Lets later commands of this home believe the label of a bundle that goes into a file. */
export const recordVerified = (home: string, block: Block): Promise<void> =>
  addToLedger(home, 'final-blocks', entryOf(block));

export const wasVerifiedHere = async (home: string, block: Block): Promise<boolean> =>
  inThisProcess.has(block.header) || isInLedger(home, 'final-blocks', entryOf(block));
