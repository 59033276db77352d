import { kTransferable, kValue, Tinypool } from 'tinypool';
import { type Job, runJob } from './kernel.js';

/** The pool's entry. Handing the memory back keeps it from piling up on a thread that seldom collects garbage. */
export default function runPooledJob(job: Job): unknown {
  const reply = { [kTransferable]: [job.input.buffer], [kValue]: runJob(job) };
  return Tinypool.move(reply as never);
}
