export const SERVE_DEFAULTS = { port: 8545, host: '127.0.0.1', leaseMs: 3_600_000 } as const;
