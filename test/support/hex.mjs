// Numbers as JSON-RPC spells them.
export const padded = (value, digits) => `0x${BigInt(value).toString(16).padStart(digits, '0')}`;

export const quantity = (value) => padded(value, 1);
export const address = (value) => padded(value, 40);
export const word = (value) => padded(value, 64);
