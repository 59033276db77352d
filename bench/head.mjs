// The head's row of `make bench` for longer, with the course of its memory: node bench/head.mjs [SECONDS] [ws,http,standard]
import { followHead } from './rows/head.mjs';

const [seconds = 3600, ways = 'ws'] = process.argv.slice(2);
await followHead({ holders: 1_000_000, seconds: Number(seconds), ways: ways.split(','), note: console.log });
