// A geth with a few contracts, a checkpoint of it, and one way to ask both.
import { createRequire } from 'node:module';
import { encodeFunctionData } from 'viem';
import { GAS_CAP } from '../../src/evm/call-params.js';
import { openState } from '../../src/index.js';
import { DEV_ACCOUNT, startGeth } from '../support/geth.js';
import { address } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { checkpointByReplay } from './replayed.js';

const SOURCE = `
pragma solidity ^0.8.0;
contract Child {
  uint public seed = 5;
  constructor() payable {}
  function end(address payable heir) external { selfdestruct(heir); }
}
contract Actor {
  error Refused(uint why, string note);
  event Put(uint indexed key, uint value);
  mapping(uint => uint) public values;
  receive() external payable {}
  function put(uint key, uint value) public payable returns (uint old) {
    old = values[key];
    values[key] = value;
    emit Put(key, value);
  }
  function fail(uint how) external payable {
    put(9, 9);
    require(how != 0, "no\\x1b[2Jway");
    if (how == 1) revert Refused(7, unicode"a\\x1b[2J\\u009bb");
    assembly { invalid() }
  }
  function relay(address to, uint value, bytes calldata data) external payable returns (bool ok, bytes memory out) {
    emit Put(0, 1);
    (ok, out) = to.call{value: value, gas: 700000}(data);
    emit Put(0, 2);
  }
  function borrow(address to, bytes calldata data) external payable returns (bool ok) { (ok,) = to.delegatecall(data); }
  function peek(address to, bytes calldata data) external view returns (bool, bytes memory) { return to.staticcall(data); }
  function dive(uint depth) external { if (depth == 0) put(8, 8); else this.dive(depth - 1); }
  function flip(uint key) external { put(key, 1); this.put(key, 0); }
  function demand(uint least) external view { require(gasleft() >= least); }
  function look(address who) external view returns (uint, uint) { return (who.balance, who.code.length); }
  function spawn() external payable { new Child{value: msg.value}().end(payable(msg.sender)); }
  function hashOf(uint back) external view returns (bytes32) { return blockhash(block.number - back); }
  function context() external view returns (uint[7] memory) {
    return [block.number, block.timestamp, block.prevrandao, block.gaslimit, block.basefee,
      uint160(address(block.coinbase)), tx.gasprice];
  }
}`;

const outputs = ['abi', 'evm.bytecode.object', 'evm.deployedBytecode.object'];
const settings = { evmVersion: 'paris', outputSelection: { '*': { '*': outputs } } };
const input = { language: 'Solidity', sources: { actor: { content: SOURCE } }, settings };
const { contracts, errors } = JSON.parse(createRequire(import.meta.url)('solc').compile(JSON.stringify(input)));
if (!contracts) throw new Error(errors.map((error) => error.formattedMessage).join('\n'));
const { Actor, Child } = contracts.actor;

export const ACTOR_ABI = Actor.abi;
export const CHILD_INIT = `0x${Child.evm.bytecode.object}`;
export const act = (functionName, ...args) => encodeFunctionData({ abi: ACTOR_ABI, functionName, args });
export const [ACTOR, TWIN, DELEGATOR, MORTAL, STRANGER] = [1, 2, 3, 4, 5].map((n) => address(0xbb0000 + n));

/** Gives `{ result }` or `{ error }` for a request, as JSON-RPC would. */
export function askerOf(state) {
  const { request } = state.transport({});
  return (method, ...params) =>
    request({ method, params }).then(
      (result) => ({ result }),
      (wrapped) => {
        const { code, message, data } = wrapped.walk();
        return { error: { code, message, data } };
      },
    );
}

export const askUrl = async (url, method, ...params) => {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  const response = await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  const { result, error } = await response.json();
  return error ? { error } : { result };
};

/** `state` proves what it lacks through geth, and `alone` has only the checkpoint. */
export async function simulatedChain(fork) {
  const code = `0x${Actor.evm.deployedBytecode.object}`;
  const alloc = {
    [ACTOR]: { code, nonce: 1, balance: 1000 },
    [TWIN]: { code, nonce: 1 },
    [DELEGATOR]: { code: `0xef0100${TWIN.slice(2)}`, nonce: 1 },
    [MORTAL]: { code: `0x${Child.evm.deployedBytecode.object}`, nonce: 1, balance: 50 },
  };
  const geth = await startGeth({ fork, alloc, args: [`--rpc.gascap=${GAS_CAP}`] });
  const space = workspace();
  const states = [];
  const close = async () => {
    await Promise.all(states.map((state) => state.close()));
    await Promise.all([geth.close(), space.close()]);
  };
  try {
    await geth.mine([ACTOR, TWIN].map((to) => ({ to, data: act('put', 1n, 11n) })));
    const block = await geth.finalize();
    await checkpointByReplay(space, geth, [ACTOR, TWIN, DELEGATOR, MORTAL, DEV_ACCOUNT], block);
    const { CH_HTTP_URL: url, CH_USER: username, CH_PASSWORD: password } = space.env;
    const options = { home: space.home, database: space.database, server: { url, username, password } };
    states.push(await openState('latest', { ...options, upstream: geth.url }), await openState('latest', options));
    const [state, alone] = states;
    return { geth, space, state, alone, close };
  } catch (error) {
    await close();
    throw error;
  }
}
