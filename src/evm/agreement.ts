// Where a block's fork is not known, a result counts only if every fork that it may have gives the same.
import { describeChain } from '../chain/chains.js';
import { EvmStateError, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import type { BlockRules, Rules } from '../chain/rules/fork-rules.js';
import { reaches } from '../chain/rules/forks.js';
import { nativeAt } from '../chain/rules/native-code.js';
import { execute, type Footprint, type Job, type Output } from './execute.js';
import type { Reads } from './reads.js';

export interface AgreedJob extends Job {
  rules: BlockRules;
}

const roleOf = (rules: Rules, address: Address) => rules.precompiles[address] ?? nativeAt(rules.native, address)?.name;

/** Since Cancun, forks have only added to the EVM and changed precompiles. Most calls meet neither, and run once. */
function mayDiffer(rules: BlockRules, { addresses, metLaterFeature }: Footprint): boolean {
  const disputed = (address: Address) =>
    rules.alternatives.some((other) => roleOf(other, address) !== roleOf(rules, address));
  return metLaterFeature || !reaches(rules.fork, 'cancun') || [...addresses].some(disputed);
}

const summary = (result: Output | EvmStateError): string =>
  result instanceof EvmStateError ? result.code : `${result.reverted} ${result.data}`;

function unknownFork({ name, chainId, header, alternatives }: BlockRules): RefusedError {
  const flags = [name, ...alternatives.map((other) => other.name)].map((fork) => `--fork ${fork}`);
  return new RefusedError(
    'unknown_fork',
    `The result depends on which fork chain ${describeChain(chainId)} has at block ${Number(header.number)}, and ` +
      `neither the header nor the node's eth_config settles that. Give ${flags.join(' or ')}.`,
  );
}

export async function executeAgreed(job: AgreedJob, reads: Reads): Promise<Output> {
  const footprint: Footprint = { addresses: new Set(), metLaterFeature: false };
  const under = (rules: Rules) =>
    execute({ ...job, rules }, reads, footprint).catch((error) =>
      error instanceof EvmStateError ? error : Promise.reject(error),
    );
  const result = await under(job.rules);
  for (const other of mayDiffer(job.rules, footprint) ? job.rules.alternatives : []) {
    if (summary(await under(other)) !== summary(result)) throw unknownFork(job.rules);
  }
  if (result instanceof EvmStateError) throw result;
  return result;
}
