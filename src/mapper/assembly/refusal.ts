import { register_panic } from './env';

let blockNumber: i64 = -1;

/** Names the block in later refusals; -1 while it is not known. */
export function nameBlock(number: i64): void {
  blockNumber = number;
}

/** Fails the block with `name: The block ...`, which hosts and providers pass on as it is. */
export function refuseBlock(name: string, predicate: string): void {
  refuse(name, blockNumber < 0 ? `The block ${predicate}` : `Block ${blockNumber} ${predicate}`);
}

export function refuse(name: string, sentence: string): void {
  const text = String.UTF8.encode(`${name}: ${sentence}.`);
  register_panic(changetype<usize>(text), text.byteLength, 0, 0, 0, 0);
  unreachable();
}

/** Replaces `env.abort`, an import that no Substreams host offers. */
export function abort(message: string | null, _file: string | null, _line: u32, _column: u32): void {
  refuse('mapper_failed', message ? message : 'The mapper stopped');
}
