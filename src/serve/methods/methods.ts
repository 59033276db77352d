import pMap from 'p-map';
import type * as z from 'zod';
import { InputError } from '../../chain/errors.js';
import { headerFields } from '../../chain/header.js';
import { type Address, padWord, toQuantity, ZERO_HASH } from '../../chain/hex.js';
import { parseInput, whenHot } from '../../chain/schemas.js';
import { packageVersion } from '../../disk/assets.js';
import { ethCall } from '../../evm/eth-call.js';
import type { StateView } from '../../state/state-view.js';
import { blockReply, findBlock } from './blocks.js';
import { feeHistory } from './fee-history.js';
import { getLogs } from './logs.js';
import { PARAMS } from './params.js';
import type { RequestScope } from './scope.js';
import { simulate } from './simulations.js';
import { stateBefore, storageRange } from './storage-range.js';
import type { Subscriptions } from './subscriptions.js';

export const CLIENT_VERSION = `evm-state/${packageVersion()}`;

type Method = (scope: RequestScope, params: unknown) => unknown;

function method<Params>(schema: z.ZodType<Params>, run: (scope: RequestScope, params: Params) => unknown): Method {
  const hot = whenHot(schema);
  return (scope, params) => run(scope, parseInput(hot(), params ?? [], 'The parameter list'));
}

/** Spelled as geth spells it: short keys come back as quantities, and an absent account's hashes are zero. */
async function proofOf(view: StateView, address: Address, keys: string[]): Promise<object> {
  const account = await view.account(address);
  const prove = async (key: string): Promise<object> => {
    const slot = padWord(key);
    const { value, proof } = await view.storageProof(address, slot);
    return { key: key.length > 64 ? slot : toQuantity(BigInt(slot)), value: toQuantity(BigInt(value)), proof };
  };
  return {
    address,
    accountProof: account.proof,
    balance: toQuantity(account.balance),
    codeHash: account.exists ? account.codeHash : ZERO_HASH,
    nonce: toQuantity(account.nonce),
    storageHash: account.exists ? account.storageRoot : ZERO_HASH,
    storageProof: await pMap(keys, prove, { concurrency: 8 }),
  };
}

const accountAt = async (scope: RequestScope, [address, block]: z.infer<typeof PARAMS.account>) =>
  (await scope.view(block)).account(address);

/** Null means that a node does not have the transaction. A fork asks this of its own ones before it mines them. */
const unknownTransaction = method(PARAMS.transaction, () => null);

function subscriptionsOf({ subscriptions }: RequestScope): Subscriptions {
  if (subscriptions) return subscriptions;
  throw new InputError('unknown_method', 'Subscriptions need a WebSocket. Connect to the same port with ws://.');
}

export const METHODS: ReadonlyMap<string, Method> = new Map(
  Object.entries({
    web3_clientVersion: method(PARAMS.none, () => CLIENT_VERSION),
    net_version: method(PARAMS.none, ({ provider }) => String(provider.chainId)),
    eth_chainId: method(PARAMS.none, ({ provider }) => toQuantity(provider.chainId)),
    eth_blockNumber: method(PARAMS.none, async (scope) => toQuantity((await scope.view()).header.number)),
    // The lowest price that the block's rules allow. What the market asked is not in the header.
    eth_gasPrice: method(
      PARAMS.none,
      async (scope) => headerFields((await scope.view()).header.rlp).baseFeePerGas ?? '0x0',
    ),
    eth_getBlockByNumber: method(PARAMS.blockByNumber, (scope, [block, full]) => {
      const reply = findBlock(scope, block).then((found) => blockReply(found, full));
      return scope.subscriptions?.inOrder(reply) ?? reply;
    }),
    eth_getBlockByHash: method(PARAMS.blockByHash, async (scope, [block, full]) =>
      blockReply(await findBlock(scope, { block }), full),
    ),
    eth_feeHistory: method(PARAMS.feeHistory, async (scope, [count, block]) =>
      feeHistory(await findBlock(scope, block), count),
    ),
    eth_getBalance: method(PARAMS.account, async (...call) => toQuantity((await accountAt(...call)).balance)),
    eth_getTransactionCount: method(PARAMS.account, async (...call) => toQuantity((await accountAt(...call)).nonce)),
    eth_getCode: method(PARAMS.account, async (...call) => (await accountAt(...call)).code),
    eth_getStorageAt: method(PARAMS.slot, async (scope, [address, slot, block]) =>
      (await scope.view(block)).storageAt(address, padWord(slot)),
    ),
    eth_getProof: method(PARAMS.proof, async (scope, [address, keys, block]) =>
      proofOf(await scope.view(block), address, keys),
    ),
    debug_storageRangeAt: method(PARAMS.range, async (scope, [block, index, address, start, limit]) =>
      storageRange(await stateBefore(scope, block, index), address, start, limit),
    ),
    eth_call: method(PARAMS.call, async (scope, [call, block, stateOverrides, blockOverrides]) =>
      blockOverrides == null
        ? ethCall(await scope.view(block), call, stateOverrides, { signal: scope.signal })
        : simulate(scope, block, 'callInBlock', { call, stateOverrides, blockOverrides }),
    ),
    eth_estimateGas: method(PARAMS.call, (scope, [call, block, stateOverrides, blockOverrides]) =>
      simulate(scope, block, 'estimateGas', { call, stateOverrides, blockOverrides }),
    ),
    eth_createAccessList: method(PARAMS.inBlock, (scope, [call, block, stateOverrides]) =>
      simulate(scope, block, 'createAccessList', { call, stateOverrides }),
    ),
    eth_simulateV1: method(PARAMS.simulation, (scope, [call, block]) => simulate(scope, block, 'simulateV1', { call })),
    debug_traceCall: method(PARAMS.inBlock, (scope, [call, block, settings]) =>
      simulate(scope, block, 'traceCall', { call, settings }),
    ),
    eth_getLogs: method(PARAMS.logs, (scope, [filter]) => getLogs(scope, filter)),
    eth_subscribe: method(PARAMS.subscription, (scope, [kind, filter]) => subscriptionsOf(scope).add(kind, filter)),
    eth_unsubscribe: method(PARAMS.subscription, (scope, [id]) => subscriptionsOf(scope).remove(id)),
    eth_getTransactionReceipt: unknownTransaction,
    eth_getTransactionByHash: unknownTransaction,
  }),
);
