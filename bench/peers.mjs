// The native programs under bench/peers, which `make peers` builds.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { assetPath } from '../dist/disk/assets.js';
import { timeProgram } from './harness.mjs';

const pathOf = (name) => resolve(process.env.PEERS_DIR || assetPath('localdata/peers'), name);

export const hasPeer = (name) => existsSync(pathOf(name));

/** What a peer prints: the seconds that its work alone took, and its result. */
export const runPeer = async (name, ...args) => JSON.parse((await timeProgram([pathOf(name), ...args])).stdout);
