import { type Header, headerFields } from '../header.js';
import { type Address, type Hash, toAddress, toWord } from '../hex.js';
import { AMSTERDAM_QUEUES, BEACON_ROOTS, PRAGUE_QUEUES } from './descriptions.js';

/** EIP-2935: mining block n stores its parent's hash in slot (n - 1) mod 8191, which a fork client reads first. */
export const HISTORY = { address: '0x0000f90827f1c53a10cb7a02335b175320002935' as Address, ring: 8191, ahead: 256 };

/** BLOCKHASH goes this many blocks back. A fork client answers it by asking for that block's whole header. */
export const BLOCKHASH_REACH = 256;
/** The headers that a capture keeps. Every checkpoint stores its own, and an upstream gives the rest. */
export const KEPT_ANCESTORS = 16;

/** The caller of system calls. */
export const SYSTEM_ADDRESS = '0xfffffffffffffffffffffffffffffffffffffffe' as Address;

const OTHER_SYSTEM_ACCOUNTS = [
  BEACON_ROOTS.address,
  SYSTEM_ADDRESS,
  '0x4e59b44847b379578588920ca78fbf26c0b4956c', // the CREATE2 deployer of Foundry's scripts
  '0xc014ba5ec014ba5ec014ba5ec014ba5ec014ba5e', // Hardhat's miner
];

/** What forge reads at fixed addresses for a test or a script. */
const FORGE_ACCOUNTS = [
  '0x1804c8ab1f12e6bbf3894d4083f33e07309d1f38', // the default sender
  '0x1f95d37f27ea0dea9c252fc09d5a6eaa97647353', // the deployer of libraries
  '0x3fab184622dc19b6109349b94811493bf2a45362', // the CREATE2 deployer's creator
  '0x7109709ecfa91a80626ff3989d68f67f5b1dd12d', // the cheat codes
  '0x000000000000000000636f6e736f6c652e6c6f67', // console.log
  '0x7fa9385be102ac3eac297483dd6233d62b3e1496', // a test contract
  '0x5615deb798bb3e4dfa0139dfa1b3d433cc23b72f', // the first four contracts that it creates
  '0x2e234dae75c793f67a35089c9d99245e1c58470b',
  '0xf62849f9a0b5bf2913b396098f7c7019b51a820a',
  '0x5991a2df15a8f6a256d3ec51e99254cd3fb576a9',
  '0x5b73c5498c1e3b4dba84de0f1833c4a029d90519', // a script contract
  '0x9f7cf1d1f558e57ef88a59ac3d47214ef25b6a06', // the same, where the default sender broadcasts
];

/** Of the mnemonic "test test ... junk". Hardhat funds all twenty, and anvil the first ten. */
const DEV_ACCOUNTS = [
  '0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266',
  '0x70997970c51812dc3a010c7d01b50e0d17dc79c8',
  '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc',
  '0x90f79bf6eb2c4f870365e785982e1f101e93b906',
  '0x15d34aaf54267db7d7c367839aaf71a00a2c6a65',
  '0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc',
  '0x976ea74026e726554db657fa54763abd0c3a0aa9',
  '0x14dc79964da2c08b23698b3d3cc7ca32193d9955',
  '0x23618e81e3f5cdf7f54c3d65f7fbc0abf5b21e8f',
  '0xa0ee7a142d267c1f36714e4a8f75612f20a79720',
  '0xbcd4042de499d14e55001ccbb24a551f3b954096',
  '0x71be63f3384f5fb98995898a86b02fb2426c5788',
  '0xfabb0ac9d68b0b445fb7357272ff202c5651694a',
  '0x1cbd3b2770909d4e10f157cabc84c7264073c9ec',
  '0xdf3e18d64bc6a983f673ab319ccae4f1a57c7097',
  '0xcd3b766ccdd6ae721141f452c550ca635964ce71',
  '0x2546bcd3c84621e976d8185a91a922ae77ecec30',
  '0xbda5747bfd65f08deb54cb465eb87d40e51b197e',
  '0xdd2fd4581271e230360230f9337d5c0430bf44c0',
  '0x8626f6940e2eb28930efb4cef49b2d1f2c9c1199',
];

const range = (first: number, last: number): number[] =>
  Array.from({ length: last - first + 1 }, (_, at) => first + at);

/** The zero address, then the precompiles: Ethereum's up to BLS12-381, BSC's own, and P256VERIFY. */
const LOW_ADDRESSES = [...range(0, 0x11), ...range(0x64, 0x69), 0x100].map(toAddress);

/** The slot that takes a block's hash. */
export const historySlot = (number: number): Hash => toWord(BigInt(number % HISTORY.ring));

export function historySlots(first: number, last: number): Hash[] {
  return range(first, last).map(historySlot);
}

/** The accounts, with their slots, that anvil, forge and Hardhat read in order to start, call and mine on top of a block. */
export function forkReads(header: Header): Map<Address, Hash[]> {
  const { miner, blockAccessListHash } = headerFields(header.rlp);
  const queues = [...PRAGUE_QUEUES, ...(blockAccessListHash ? AMSTERDAM_QUEUES : [])];
  // Each block's system call reads a queue's excess, its count and its two ends.
  const queueSlots = range(0, 3).map((slot) => toWord(BigInt(slot)));
  const plain = [miner, ...LOW_ADDRESSES, ...DEV_ACCOUNTS, ...OTHER_SYSTEM_ACCOUNTS, ...FORGE_ACCOUNTS];
  return new Map([
    ...plain.map((address) => [address, []]),
    [HISTORY.address, historySlots(header.number, header.number + HISTORY.ahead - 1)],
    ...queues.map(({ address }) => [address, queueSlots]),
  ] as [Address, Hash[]][]);
}

/** The accounts that nearly every block writes, where the chain has them. */
export const blockWrites = (header: Header): Address[] =>
  [headerFields(header.rlp).miner, HISTORY.address, BEACON_ROOTS.address] as Address[];
