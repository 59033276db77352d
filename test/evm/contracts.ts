import { hash } from 'node:crypto';
import { createRequire } from 'node:module';
import { encodeFunctionData } from 'viem';

const SOURCE = `
pragma solidity ^0.8.0;
contract Child {
  uint public seed;
  constructor(uint given) payable { seed = given; }
  function end(address payable heir) external { selfdestruct(heir); }
}
contract Probe {
  struct Pair { string name; int64[] numbers; }
  error Refused(uint why);
  mapping(uint => uint) public values;
  receive() external payable {}
  function put(uint key, uint value) public { values[key] = value; }
  function echo(Pair memory pair, bool flag, bytes2[2] memory tags) external pure returns (Pair memory, bool, bytes2[2] memory) {
    return (pair, flag, tags);
  }
  function context() external payable returns (uint[11] memory) {
    return [block.number, block.timestamp, block.prevrandao, block.gaslimit, block.chainid, block.basefee,
      uint160(address(block.coinbase)), tx.gasprice, uint160(tx.origin), msg.value, gasleft()];
  }
  function hashOf(uint back) external view returns (bytes32) { return blockhash(block.number - back); }
  function look(address who) external payable returns (uint, bytes32, uint, uint) {
    return (who.balance, who.codehash, who.code.length, gasleft());
  }
  function balances(address[] calldata all) external view returns (uint sum) {
    for (uint i; i < all.length; i++) sum += all[i].balance;
  }
  function fail(uint how) external pure returns (uint) {
    require(how != 0, unicode"nö way");
    if (how == 1) revert Refused(7);
    if (how == 2) assembly { invalid() }
    return how - 4;
  }
  function rewrite(uint key, uint[] calldata steps) external returns (uint) {
    for (uint i; i < steps.length; i++) values[key] = steps[i];
    return gasleft();
  }
  function putAndFail(uint key) external payable { put(key, 99); revert(); }
  function undone(uint key) external payable returns (uint, uint, uint) {
    try this.putAndFail{value: msg.value}(key) {} catch {}
    return (values[key], address(this).balance, gasleft());
  }
  function relay(address to, uint value, bytes calldata data) external returns (bool ok, bytes memory out, uint left) {
    (ok, out) = to.call{value: value, gas: 400000}(data);
    left = gasleft();
  }
  function borrow(address to, bytes calldata data) external returns (bool ok, bytes memory out, uint left) {
    (ok, out) = to.delegatecall(data);
    left = gasleft();
  }
  function spawn(bool salted) external payable returns (Child child, uint seed, uint, uint) {
    child = salted ? new Child{salt: 0, value: msg.value}(5) : new Child{value: msg.value}(6);
    seed = child.seed();
    child.end(payable(address(this)));
    return (child, seed, address(this).balance, gasleft());
  }
}`;

const outputs = ['abi', 'evm.bytecode.object', 'evm.deployedBytecode.object'];
const settings = { evmVersion: 'paris', outputSelection: { '*': { '*': outputs } } };
const input = { language: 'Solidity', sources: { probe: { content: SOURCE } }, settings };
const { contracts, errors } = JSON.parse(createRequire(import.meta.url)('solc').compile(JSON.stringify(input)));
if (!contracts) throw new Error(errors.map((error) => error.formattedMessage).join('\n'));
const { Probe, Child } = contracts.probe;

export const PROBE_CODE = `0x${Probe.evm.deployedBytecode.object}`;
export const CHILD_INIT = `0x${Child.evm.bytecode.object}`;
export const probe = (functionName, ...args) => encodeFunctionData({ abi: Probe.abi, functionName, args });

const INFINITY = `c0${'00'.repeat(47)}`;
/** Input for the precompile 0x0a: the polynomial that is zero everywhere is zero at 0. */
export const KZG_OF_ZERO = `0x01${hash('sha256', Buffer.from(INFINITY, 'hex')).slice(2)}${'00'.repeat(64)}${INFINITY}${INFINITY}`;
