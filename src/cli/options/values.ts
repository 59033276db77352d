import { InvalidArgumentError, Option } from 'commander';
import { InputError } from '../../chain/errors.js';
import { httpUrl, socketUrl } from '../../chain/urls.js';

export function wholeNumber(least = 0, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = isWholeNumber(text) ? Number(text) : Number.NaN;
    if (value >= least && value <= most) return value;
    const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`Expected a whole number ${range}.`);
  };
}

export function numberOr<Word extends string>(word: Word): (text: string) => number | Word {
  return (text) => {
    if (text.trim() === word) return word;
    if (/^(\d|0x)/i.test(text.trim())) return wholeNumber()(text);
    throw new InvalidArgumentError(`Expected a whole number or "${word}".`);
  };
}

/** Commander's own message for a bad URL would show the text, which may hold a key. */
export function urlOption(flag: string, description: string): Option {
  return new Option(`${flag} <url>`, description).argParser((text) => {
    if (httpUrl(text) ?? socketUrl(text)) return text;
    const problem = text.trim() === '' ? 'is empty' : 'is not a valid URL';
    throw new InputError(
      'bad_rpc_url',
      `${flag} ${problem}. Give a URL that starts with http:// or https://, or with ws:// or wss://.`,
    );
  });
}

export const isWholeNumber = (text: string): boolean => /^(\d+|0x[0-9a-f]+)$/i.test(text.trim());
