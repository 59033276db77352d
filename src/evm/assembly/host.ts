// What the runtime asks of its host. Any of these may throw, which abandons the session.

/** The `Role` bits of an address. */
export declare function roleOf(address: usize): i32;
/** Asks for an account that the cache lacks. The host either supplies it at once or notes the miss. */
export declare function missAccount(address: usize, isOptional: bool): void;
export declare function missSlot(address: usize, slot: usize, storage: u32): void;
/** Each of these three writes one word. */
export declare function blockHash(number: f64, result: usize): void;
export declare function blobHash(index: u32, result: usize): void;
export declare function blobBaseFee(result: usize): void;
/** Sees a call that may reach native code. */
export declare function inspect(account: usize): void;
/** Runs a precompile on the bytes in `PLAIN`, and gives a `Status`. */
export declare function precompile(account: usize, length: u32): i32;
/** Called now and then during long work. */
export declare function tick(): void;
export declare function hot(template: usize): void;
export declare function exhausted(): void;
export declare function traceEnter(kind: i32, from: usize, to: usize, value: usize, gas: i64, length: u32): void;
export declare function traceExit(status: i32, gasLeft: i64, length: u32): void;
