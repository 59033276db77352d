import { figure } from '../../chain/figures.js';
import type { Step } from '../../chain/progress.js';
import type * as v2 from '../../mapper/gen/sf/substreams/rpc/v2/service_pb.js';
import type * as v4 from '../../mapper/gen/sf/substreams/rpc/v4/service_pb.js';

const sum = (values: bigint[]): number => Number(values.reduce((total, value) => total + value, 0n));

/**
 * What a message tells of the provider's work, if the stream is waiting for that work: before its first block, and
 * whenever a worker still has the segment with block `next`. A provider sends no block of a segment until all are done.
 */
export function waitingStep({ message }: v2.Response | v4.Response, start: number, next: number): Step | undefined {
  if (message.case !== 'session' && message.case !== 'progress') return undefined;
  const { runningJobs: jobs = [], stages = [] } = message.case === 'progress' ? message.value : {};
  const awaited = jobs.find((job) => job.startBlock <= next && next < job.stopBlock);
  if (!awaited && next > start) return undefined;

  const completed = stages.at(-1)?.completedRanges ?? [];
  const workers = jobs.length === 1 ? '1 worker' : `${jobs.length} workers`;
  const segment = awaited
    ? `, ${figure(awaited.processedBlocks)}/${figure(awaited.stopBlock - awaited.startBlock)} of the segment with block ${next}`
    : '';
  return {
    task: 'Waiting for the provider',
    unit: 'blocks',
    done:
      sum(completed.map((range) => range.endBlock - range.startBlock)) + sum(jobs.map((job) => job.processedBlocks)),
    detail: jobs.length === 0 ? 'no worker is running' : workers + segment,
  };
}
