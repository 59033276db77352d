// Any user of a machine can read a process's arguments, and a URL among them may hold a key.
import { basename, resolve } from 'node:path';
import { originOf } from '../chain/secrets.js';
import { assetPath } from '../disk/assets.js';

const URL_IN_WORD = /(?:https?|wss?|postgres(?:ql)?):.*/is;
const URL_FLAG = /^--(rpc|confirm-rpc|upstream|endpoint|postgres)(=|$)/;
/** Carries arguments to a child: a JSON object of each, by the word that stands in for it. */
const HIDDEN = 'EVM_STATE_HIDDEN_ARGUMENTS';

export const urlIn = (word: string): URL | null => URL.parse(URL_IN_WORD.exec(word)?.[0] ?? '');

function masked(word: string): string {
  const url = urlIn(word);
  // Where a later part has an @, the host may be the beginning of a login.
  const origin = url && !`${url.pathname}${url.search}${url.hash}`.includes('@') ? originOf(url) : '';
  return word.replace(URL_IN_WORD, () => `${origin}/***`);
}

/** This process's arguments. From here on, the process list shows only the origin of a URL among them. */
export function takeArguments(): string[] {
  const hidden = new Map<string, string>(Object.entries(JSON.parse(process.env[HIDDEN] ?? '{}')));
  delete process.env[HIDDEN];
  const words = process.argv.slice(2).map((word) => hidden.get(word) ?? word);
  if (words.some((word) => URL_IN_WORD.test(word))) process.title = ['evm-state', ...words.map(masked)].join(' ');
  return words;
}

const isThisProgram = (word: string): boolean =>
  /^evm-state(@|$)/.test(basename(word)) || resolve(word) === assetPath('dist/cli/main.js');

/**
 * Moves the URLs that a command gives to evm-state into its environment, so that a wrapper such as `npx` or `time` does
 * not show them either. Another program could not find them there, and keeps its arguments.
 */
export function hideArguments(command: readonly string[]) {
  const start = command.findIndex(isThisProgram);
  const hidden: Record<string, string> = {};
  const shown = command.map((word, at) => {
    const isFlagValue = [word, command[at - 1] ?? ''].some((flag) => URL_FLAG.test(flag));
    if (start < 0 || at <= start || !isFlagValue || !URL_IN_WORD.test(word)) return word;
    const standIn = `${masked(word)}${at}`;
    hidden[standIn] = word;
    return standIn;
  });
  return { command: shown, env: { [HIDDEN]: JSON.stringify(hidden) } };
}
