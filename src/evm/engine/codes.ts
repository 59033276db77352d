// Numbers that the host, the runtime and the compiler agree on. The runtime's enums are generated from them.

/** How an opcode, a stretch of code or a frame has ended. */
export const Status = {
  Running: 0,
  Calling: 1,
  Success: 2,
  // These four leave the frame's gas to its caller.
  Revert: 3,
  TooDeep: 4,
  LowBalance: 5,
  NonceOverflow: 6,
  OutOfGas: 7,
  GasOverflow: 8,
  BadOpcode: 9,
  Underflow: 10,
  Overflow: 11,
  BadJump: 12,
  StaticWrite: 13,
  PastReturnData: 14,
  Collision: 15,
  CodeTooLarge: 16,
  InitCodeTooLarge: 17,
  CodeOutOfGas: 18,
  EfCode: 19,
  AtCoinbase: 20,
  BadPrecompileInput: 21,
} as const;

/** The parts of an account, as bits. */
export const Field = { Balance: 1, Nonce: 2, Code: 4, Storage: 8, All: 15 } as const;

/** What a block's rules say of an address, as bits. */
export const Role = {
  Precompile: 1,
  Warm: 2,
  /** The host must see each call to it, since the chain may run native code there. */
  Watched: 4,
  /** Another fork that the block may have gives it another role. */
  Disputed: 8,
} as const;

/** What is known of one place in a contract's code, as bits. All but the first are learned by running it. */
export const Mark = {
  Destination: 1,
  Visited: 2,
  /** Compiled code begins here. */
  Entry: 4,
  /** Compiled code has jumped here, and found no entry. */
  Missed: 8,
  Taken: 16,
  FellThrough: 32,
} as const;

/** The words that a block and a transaction give their code, by their place in the runtime's table. */
export const Context = {
  Origin: 0,
  GasPrice: 1,
  Coinbase: 2,
  Timestamp: 3,
  Number: 4,
  Randomness: 5,
  GasLimit: 6,
  ChainId: 7,
  BaseFee: 8,
  SlotNumber: 9,
  Value: 10,
  /** The address that logs each payment, or zero for none. */
  TransferLogger: 11,
} as const;
