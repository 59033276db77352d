import { Option } from 'commander';
import { parseFork } from '../chain/rules/schedule.js';

export const forkOption = (): Option =>
  new Option('--fork <name>', 'the rules for calls, where they cannot be known: prague, osaka and so on').argParser(
    (text) => parseFork(text),
  );
