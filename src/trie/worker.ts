import { kTransferable, kValue, Tinypool } from 'tinypool';
import { type Operation, type Outcome, threadKernel } from './kernel.js';

export interface Job {
  operation: Operation;
  /** The job owns this memory, and its outcome comes back in it. */
  input: Uint8Array<ArrayBuffer>;
}

export function runJob({ operation, input }: Job): Outcome {
  const { fault, bytes } = threadKernel().run(operation, input);
  input.set(bytes);
  return { fault, bytes: input.subarray(0, bytes.length) };
}

/** The pool's entry. Handing the memory back keeps it from piling up on a thread that seldom collects garbage. */
export default function runPooledJob(job: Job): unknown {
  const reply = { [kTransferable]: [job.input.buffer], [kValue]: runJob(job) };
  return Tinypool.move(reply as never);
}
