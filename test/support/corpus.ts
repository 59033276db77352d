import { readFileSync } from 'node:fs';
import { CORPUS, has } from './prerequisites.mjs';

/** A path in the optional corpus of real chain data, which lies beside the checkout. */
export const corpusPath = (name = '') => CORPUS + name;
export const hasCorpus = has('corpus');
export const corpusJson = (name) => JSON.parse(readFileSync(corpusPath(name), 'utf8'));
