import { Option } from 'commander';
import { parseFork } from '../../chain/rules/schedule.js';
import { urlOption } from './values.js';

export const forkOption = (): Option =>
  new Option('--fork <name>', 'the rules for calls, where they cannot be known: prague, osaka and so on').argParser(
    (text) => parseFork(text),
  );

export const upstreamOption = (): Option =>
  urlOption('--upstream', 'a node to fetch untracked state from, with proofs');
