// A contract that logs what it is told, and traffic for it.
import { address, word } from './hex.mjs';

const SETUP = '365f5f37' + '608035606035604035602035' + '60a0360360a0' + '5f35600502601f0156';
const BY_TOPIC_COUNT = [0, 1, 2, 3, 4].map((count) => `5ba${count}603856`).join('');
const END = '5b5f5fa034604157005b5f5ffd';

/** Emits the log of `logging`, and then an empty one. A call with a value reverts after both. */
export const EMITTER = `0x${SETUP}${BY_TOPIC_COUNT}${END}`;
export const EMITTERS = [0xe1, 0xe2, 0xe3].map((last) => address(0xe000 + last));
export const EMITTER_ALLOC = Object.fromEntries(EMITTERS.map((one) => [one, { code: EMITTER, nonce: 1 }]));

export function logging(to, topics, data = '0x') {
  const words = [topics.length, ...topics, 0, 0, 0, 0].slice(0, 5).map((value) => word(value).slice(2));
  return { to, data: `0x${words.join('')}${data.slice(2)}` };
}

/** Calls to all emitters, with every number of topics and lengths of data. Some revert. */
export const traffic = (count, round = 0) =>
  Array.from({ length: count }, (_, at) => {
    const topics = [at % 3, (round % 4) * 256, 2n ** 255n, at].slice(0, (at + round) % 5);
    const data = `0x${'00ab00'.repeat((at * round) % 70)}`;
    return { ...logging(EMITTERS[(at + (at >> 2)) % 3], topics, data), ...(at % 11 === 10 && { value: 1n }) };
  });

/** A node's log as the `logs` command lists it. */
export const listed = (log) => ({
  block_number: Number(log.blockNumber),
  block_hash: log.blockHash,
  block_timestamp: Number(log.blockTimestamp),
  transaction_index: Number(log.transactionIndex),
  transaction_hash: log.transactionHash,
  log_index: Number(log.logIndex),
  address: log.address,
  topics: log.topics,
  data: log.data,
});
