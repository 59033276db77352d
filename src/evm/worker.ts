import { once } from 'node:events';
import type { MessagePort } from 'node:worker_threads';
import type { ErrorCode } from '../chain/error-codes.js';
import { EvmStateError, RefusedError } from '../chain/errors.js';
import { type AgreedJob, executeAgreed } from './agreement.js';
import type { Output } from './execute.js';
import type { Reads } from './reads.js';

export type Question = { [Name in keyof Reads]: [Name, Parameters<Reads[Name]>] }[keyof Reads];

/** An error loses its class between threads, so a foreseen one travels as data. */
export type Outcome = Output | { refused: boolean; code: ErrorCode; message: string };

/** The EVM waits for each answer before it asks again, so questions need no ids. */
function readsOver(port: MessagePort): Reads {
  const ask = async <Answer>(...question: Question): Promise<Answer> => {
    port.postMessage(question);
    return (await once(port, 'message'))[0];
  };
  return {
    account: (...args) => ask('account', args),
    required: (...args) => ask('required', args),
    slot: (...args) => ask('slot', args),
    blockHash: (...args) => ask('blockHash', args),
  };
}

export default async function run({ job, port }: { job: AgreedJob; port: MessagePort }): Promise<Outcome> {
  port.postMessage('started');
  try {
    return await executeAgreed(job, readsOver(port));
  } catch (error) {
    if (!(error instanceof EvmStateError)) throw error;
    return { refused: error instanceof RefusedError, code: error.code, message: error.message };
  }
}
