// The imports of the Substreams ABI. This file's name is their module's name.

export declare function output(start: usize, length: usize): void;

export declare function register_panic(
  message: usize,
  messageLength: usize,
  file: usize,
  fileLength: usize,
  line: u32,
  column: u32,
): void;
