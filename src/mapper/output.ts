import { fromBinary } from '@bufbuild/protobuf';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { MAX_ACCOUNTS } from '../chain/accounts.js';
import { ALL_KINDS, type BlockIdentity, type BlockState, RECORD_BYTES } from '../chain/block-state.js';
import { InputError } from '../chain/errors.js';
import { addressAt, hashAt } from '../chain/hex.js';
import { BlockStateSchema, type BlockState as Message } from './gen/evm_state/v1/state_pb.js';

const FORMAT_VERSION = 1;

/** Decodes the output of `map_block_state`, which may come from a provider. The lists are views of `bytes`. */
export function decodeBlockState(bytes: Uint8Array): BlockState {
  const message = decode(bytes);
  const identity = identityOf(message);
  for (const list of Object.keys(RECORD_BYTES) as (keyof typeof RECORD_BYTES)[]) {
    if (message[list].length % RECORD_BYTES[list] !== 0) throw badOutput(`its ${list} list ends inside a record`);
  }
  const codes = message.codes.map(({ address, code }) => {
    if (address.length !== 20) throw badOutput('it has code without a 20-byte address');
    return { address: addressAt(address), code };
  });
  const { storage, balances, nonces, deleted, unobserved } = message;
  return Object.assign(identity, { complete: ALL_KINDS, storage, balances, nonces, codes, deleted, unobserved });
}

/** The codes are counted first, since two bytes decode to an object of hundreds. */
function decode(bytes: Uint8Array): Message {
  try {
    let codes = 0;
    for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) {
      const [field, type] = reader.tag();
      if (field === BlockStateSchema.field.codes.number) codes++;
      reader.skip(type, field);
    }
    if (codes <= MAX_ACCOUNTS) return fromBinary(BlockStateSchema, bytes, { readUnknownFields: false });
  } catch {
    throw badOutput(`it is not a ${BlockStateSchema.typeName} message`);
  }
  throw badOutput(`it has code for more than ${MAX_ACCOUNTS} accounts`);
}

export function identityOf(message: Pick<Message, 'version' | keyof BlockIdentity>): BlockIdentity {
  const { version, hash, parentHash, stateRoot } = message;
  if (version !== FORMAT_VERSION) throw badOutput(`it has format version ${version}, not ${FORMAT_VERSION}`);
  if (hash.length !== 32 || parentHash.length !== 32 || stateRoot.length !== 32) {
    throw badOutput('its hash, parent hash or state root is not 32 bytes');
  }
  const number = Number(message.number);
  const timestamp = Number(message.timestamp);
  if (!Number.isSafeInteger(number) || !Number.isSafeInteger(timestamp)) {
    throw badOutput('its number or time is out of range');
  }
  return { number, hash: hashAt(hash), parentHash: hashAt(parentHash), stateRoot: hashAt(stateRoot), timestamp };
}

function badOutput(why: string): InputError {
  return new InputError(
    'bad_mapper_output',
    `Cannot use the mapper's output: ${why}. Check the package and the provider.`,
  );
}
