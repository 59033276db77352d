// The package's second module, `map_state_changes`, which other Substreams clients read and the product does not.
import { fromBinary } from '@bufbuild/protobuf';
import { expect } from 'vitest';
import { StateChangesSchema } from '../../src/mapper/gen/evm_state/v1/state_pb.js';
import * as host from '../../src/mapper/host.js';
import { identityOf } from '../../src/mapper/output.js';
import { mapperParams } from '../../src/mapper/package.js';

/** Every persisted change of a block, in the order of execution. */
export function decodeStateChanges(bytes) {
  const message = fromBinary(StateChangesSchema, bytes, { readUnknownFields: false });
  expect(message.changes.filter(({ address }) => address.length !== 20)).toEqual([]);
  return { ...identityOf(message), changes: message.changes };
}

/** The product's mapper, with `stateChanges` beside `blockState`. */
export function createMapper(packageBytes, chain, accounts) {
  let map: ReturnType<typeof host.instantiate> | undefined;
  return {
    ...host.createMapper(packageBytes, chain, accounts),
    stateChanges(block) {
      map ??= host.instantiate(packageBytes, 'map_state_changes', Buffer.from(mapperParams(chain, accounts)));
      return decodeStateChanges(map(block));
    },
  };
}
