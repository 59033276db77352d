import { createCustomCommon, Mainnet } from '@ethereumjs/common';
import {
  createEVM,
  type EVM,
  EVMError,
  EVMMockBlockchain,
  type EVMRunCallOpts,
  type Message,
  paramsEVM,
} from '@ethereumjs/evm';
import { bigIntToBytes, createAddressFromString, generateAddress, generateAddress2 } from '@ethereumjs/util';
import { InputError, RefusedError } from '../chain/errors.js';
import { type Address, addressAt, EMPTY_CODE_HASH, type Hex, hashAt, toBytes, toHex } from '../chain/hex.js';
import { blobBaseFee, blockNumberOf, type Rules, randomnessOf } from '../chain/rules/fork-rules.js';
import { reaches } from '../chain/rules/forks.js';
import type { Call, Overrides } from './call-params.js';
import { CallState } from './call-state.js';
import { checkTarget } from './call-target.js';
import { observingOpcodes } from './observers.js';
import { customPrecompiles, failure } from './precompiles.js';
import type { Reads } from './reads.js';

export interface Job {
  rules: Rules;
  call: Call;
  overrides: Overrides;
}

export interface Output {
  reverted: boolean;
  data: Hex;
}

/** What a run met that another fork may treat differently. */
export interface Footprint {
  addresses: Set<Address>;
  /** An opcode that the fork lacks, a delegation, or gas so low that a floor price of data could matter. */
  metLaterFeature: boolean;
}

const MAX_INIT_CODE = 49_152;

/** A call that a node refuses before it runs any code. These messages begin as geth's do. */
const invalid = (reason: string): InputError => new InputError('invalid_call', reason);

const countFilled = (bytes: Uint8Array): number => bytes.reduce((count, byte) => count + (byte === 0 ? 0 : 1), 0);

/** EIP-7623. */
const dataFloor = (bytes: Uint8Array): number => 21_000 + 10 * (bytes.length + 3 * countFilled(bytes));

/** The gas that is left for execution after the transaction's own cost. */
function executionGas({ fork }: Rules, { gas, to, data, accessList }: Call): bigint {
  const bytes = toBytes(data);
  const filled = countFilled(bytes);
  const zeros = bytes.length - filled;
  let cost = 21_000 + 4 * zeros + (reaches(fork, 'istanbul') ? 16 : 68) * filled;
  if (!to) cost += 32_000 + (reaches(fork, 'shanghai') ? 2 * Math.ceil(bytes.length / 32) : 0); // EIP-3860
  for (const { storageKeys } of accessList) cost += 2400 + 1900 * storageKeys.length; // EIP-2930
  const floor = reaches(fork, 'prague') ? dataFloor(bytes) : 0;
  if (gas < cost) throw invalid(`intrinsic gas too low: have ${gas}, want ${cost}`);
  if (gas < floor) throw invalid(`insufficient gas for floor data gas cost: have ${gas}, want ${floor}`);
  if (!to && reaches(fork, 'shanghai') && bytes.length > MAX_INIT_CODE) {
    throw invalid(`max initcode size exceeded: code size ${bytes.length} limit ${MAX_INIT_CODE}`);
  }
  return gas - BigInt(cost);
}

function gasPriceOf({ header }: Rules, { feeCap, tip }: Call): bigint {
  const baseFee = BigInt(header.baseFeePerGas ?? 0);
  if (feeCap < tip) throw invalid(`max priority fee per gas higher than max fee per gas: ${tip} and ${feeCap}`);
  if (feeCap > 0n && feeCap < baseFee)
    throw invalid(`max fee per gas less than block base fee: ${feeCap} and ${baseFee}`);
  return tip + baseFee < feeCap ? tip + baseFee : feeCap;
}

async function buyGas(state: CallState, { from, gas, feeCap, value }: Call, gasPrice: bigint): Promise<void> {
  const want = gas * feeCap + value;
  if (want === 0n) return;
  await state.require(from, 'balance');
  const { balance } = state.account(from);
  if (balance < want) {
    throw invalid(`insufficient funds for gas * price + value: address ${from} have ${balance} want ${want}`);
  }
  await state.modifyAccountFields(createAddressFromString(from), { balance: balance - gas * gasPrice });
}

function blockOf(rules: Rules, gasPrice: bigint): EVMRunCallOpts['block'] {
  const { header } = rules;
  return {
    header: {
      number: blockNumberOf(rules),
      coinbase: createAddressFromString(header.miner),
      timestamp: BigInt(header.timestamp),
      difficulty: BigInt(header.difficulty),
      prevRandao: toBytes(randomnessOf(header)),
      gasLimit: BigInt(header.gasLimit),
      // geth lowers the base fee to zero for a call that pays nothing.
      baseFeePerGas: gasPrice === 0n ? 0n : BigInt(header.baseFeePerGas ?? 0),
      getBlobGasPrice() {
        const fee = blobBaseFee(rules);
        if (fee !== undefined) return fee;
        throw new RefusedError(
          'unknown_blob_fee',
          `The call reads BLOBBASEFEE, and the blob schedule of chain ${rules.chainId} is not known. Make it on a node.`,
        );
      },
    },
  };
}

/** Loads the accounts that a message changes, and requires what decides whether a creation collides. */
async function prepare(state: CallState, overrides: Overrides, message: Message): Promise<void> {
  const caller = addressAt(message.caller.bytes);
  if (message.to) {
    if (message.value > 0n && !message.delegatecall) await state.load(addressAt(message.to.bytes));
    return;
  }
  if (message.depth === 0) await state.require(caller, 'nonce', 'code');
  const { nonce, codeHash } = state.account(caller);
  const created = addressAt(
    message.salt
      ? generateAddress2(message.caller.bytes, message.salt, message.data)
      : generateAddress(message.caller.bytes, bigIntToBytes(nonce - 1n)),
  );
  // An account without code never uses a nonce twice. A contract that was destroyed and deployed again does.
  const { nonce: givenNonce, code: givenCode } = overrides[caller] ?? {};
  const fresh = message.depth === 0 && hashAt(codeHash) === EMPTY_CODE_HASH && (givenNonce ?? givenCode) === undefined;
  await (fresh ? state.neverDeployed(created) : state.require(created, 'nonce', 'code', 'state'));
}

/** Whether BSC's client would open a frame for this message at the coinbase, which it then fails. */
async function runsAtCoinbase({ header, quirks }: Rules, state: CallState, message: Message, opcode: string) {
  const to = message.to && addressAt(message.to.bytes);
  if (!quirks.noCodeAtCoinbase || to !== header.miner) return false;
  if (opcode === 'STATICCALL') return true;
  await state.require(to, 'code');
  return (await state.getCode(createAddressFromString(state.delegateOf(to) ?? to))).length > 0;
}

/** EIP-2929, EIP-2930 and EIP-3651. */
function warm({ journal }: EVM, { rules, call }: Job, precompiles: Iterable<Address>): void {
  const miner = reaches(rules.fork, 'shanghai') ? [rules.header.miner] : [];
  for (const address of [...precompiles, ...miner, call.from, call.to ?? call.from]) {
    journal.addAlwaysWarmAddress(address);
  }
  for (const { address, storageKeys } of call.accessList) {
    journal.addAlwaysWarmAddress(address);
    for (const slot of storageKeys) journal.addAlwaysWarmSlot(address, slot);
  }
}

/** Runs a call as geth's eth_call does. The output counts only if no read failed. */
export async function execute(job: Job, reads: Reads, footprint: Footprint): Promise<Output> {
  const { rules, call, overrides } = job;
  const gasPrice = gasPriceOf(rules, call);
  const common = createCustomCommon({ chainId: rules.chainId }, Mainnet, {
    hardfork: rules.fork,
    params: paramsEVM,
  });
  const precompiles = Object.keys(rules.precompiles) as Address[];
  const state = new CallState(reads, overrides, call.from, new Set(precompiles));
  await buyGas(state, call, gasPrice);
  const gasLimit = executionGas(rules, call);
  footprint.metLaterFeature ||= call.gas < dataFloor(toBytes(call.data));

  let lastCall = 'CALL';
  const onCall = (target: Address, opcode: string): Promise<void> => {
    lastCall = opcode;
    footprint.addresses.add(target);
    return checkTarget(rules, state, overrides, target);
  };
  const beforeMessage = async (message: Message): Promise<void> => {
    await prepare(state, overrides, message);
    if (!(await runsAtCoinbase(rules, state, message, lastCall))) return;
    message.code = (input) => failure('coinbase address cannot be used as contract address', input.gasLimit);
    message.isCompiled = true;
  };
  const blockchain = Object.assign(new EVMMockBlockchain(), {
    async getBlock(number: number) {
      const hash = toBytes(await reads.blockHash(number));
      return { hash: () => hash };
    },
  });
  const evm = await createEVM({
    common,
    blockchain,
    stateManager: state,
    customPrecompiles: customPrecompiles(rules, overrides),
    customOpcodes: observingOpcodes(common, state, onCall),
  });
  evm.events.on('beforeMessage', (message, proceed) => void beforeMessage(message).then(proceed));
  evm.events.on('afterMessage', ({ execResult }) => {
    footprint.metLaterFeature ||= execResult.exceptionError?.error === EVMError.errorMessages.INVALID_OPCODE;
  });
  warm(evm, job, [...precompiles, ...rules.listedPrecompiles]);
  if (call.to) await onCall(call.to, 'CALL');

  const { execResult } = await evm.runCall({
    block: blockOf(rules, gasPrice),
    caller: createAddressFromString(call.from),
    to: call.to && createAddressFromString(call.to),
    data: toBytes(call.data),
    value: call.value,
    gasLimit,
    gasPrice,
    // The state has counted this call in the sender's nonce, without reading it.
    skipNonceIncrement: true,
  });
  for (const address of state.loaded) {
    footprint.addresses.add(address);
    footprint.metLaterFeature ||= !reaches(rules.fork, 'prague') && state.delegateOf(address) !== undefined;
  }
  const reason = execResult.exceptionError?.error;
  if (reason && reason !== 'revert') throw new InputError('execution_failed', `${reason} (supplied gas ${call.gas})`);
  return { reverted: reason === 'revert', data: toHex(execResult.returnValue) };
}
