import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A path in the optional corpus of real chain data, which lies beside the checkout. */
export const corpusPath = (name = '') => fileURLToPath(new URL(`../../../shared/corpus/${name}`, import.meta.url));
export const hasCorpus = existsSync(corpusPath());
export const corpusJson = (name) => JSON.parse(readFileSync(corpusPath(name), 'utf8'));
