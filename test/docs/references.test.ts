import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { CLI } from '../support/workspace.js';
import { anchorsOf, blocksOf, PAGES, proseOf, read, spansOf } from './markdown.js';

/** A flag that follows one of these is not ours. */
const OTHER_PROGRAM = /^(anvil|forge|geth|reth|npm|npx|node|curl|make|psql|substreams) /;

const flagsIn = (text: string): string[] => text.match(/(?<![\w-])--[a-z][\w.-]*/g) ?? [];
const globalFlags = flagsIn(execFileSync(process.execPath, [CLI, '--help'], { encoding: 'utf8' }));
const flagsOf = new Map<string, string[]>();
for (const file of readdirSync(assetPath('src/cli/commands'))) {
  const name = file.replace('.ts', '');
  const command = new Command(name);
  (await import(assetPath(`src/cli/commands/${file}`))).define(command);
  flagsOf.set(name, [...globalFlags, ...command.options.map((option) => option.long)]);
}

const linksOf = (page: string) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

/** What a line of shell, or a span of code, names that the program lacks. */
function unknownIn(text: string): string[] {
  const typed = /(?:^|[ (])evm-state ([a-z][\w-]*)(.*)/.exec(text);
  if (!typed && OTHER_PROGRAM.test(text)) return [];
  const name = typed?.[1] ?? /^(?!evm-state )([a-z][\w-]*) /.exec(text)?.[1];
  const flags = flagsIn(typed?.[2] ?? text);
  if (name && !flagsOf.has(name)) return typed || flags.length > 0 ? [name] : [];
  const known = name ? flagsOf.get(name) : [...flagsOf.values()].flat();
  return flags.filter((flag) => !known.includes(flag));
}

test('every relative link leads to a file and a heading', () => {
  const broken = PAGES.flatMap((page) =>
    linksOf(page)
      .filter(({ target, anchor }) => !existsSync(assetPath(target)) || (anchor && !anchorsOf(target).includes(anchor)))
      .map(({ target, anchor }) => `${page}: ${target}#${anchor ?? ''}`),
  );
  expect(broken).toEqual([]);
});

test('every page can be reached from the README', () => {
  const reached = new Set(['README.md']);
  for (const page of reached) for (const { target } of linksOf(page)) if (PAGES.includes(target)) reached.add(target);
  expect([...reached].sort()).toEqual(PAGES.toSorted());
});

test('every command and flag that a page names exists', () => {
  expect(['evm-state synk', 'sync --output x', '--no-such'].flatMap(unknownIn)).toEqual([
    'synk',
    '--output',
    '--no-such',
  ]);
  const unknown = PAGES.flatMap((page) => {
    const scripts = blocksOf(page).filter(({ language }) => language === 'sh');
    const lines = scripts.flatMap(({ code }) => code.replaceAll('\\\n', '').split('\n'));
    return [...lines, ...spansOf(page)].flatMap((text) => unknownIn(text).map((name) => `${page}: ${name} in ${text}`));
  });
  expect(unknown).toEqual([]);
});

test('no example puts the URL of the node among the arguments, where others could read its key', () => {
  const commands = readdirSync(assetPath('src/cli/commands')).map((file) => `src/cli/commands/${file}`);
  const examples = [...PAGES, ...commands].flatMap((file) =>
    read(file)
      .replaceAll('\\\n', '')
      .split('\n')
      .filter((line) => /(evm-state |example: ).*--rpc[ =]["']?(\$|https:)/.test(line))
      .map((line) => `${file}: ${line}`),
  );
  expect(examples).toEqual([]);
});

test('the table of commands has every command, and no other', () => {
  const [, table] = /^## The commands\n(.*?)^## /ms.exec(read('docs/reference/commands.md'));
  const listed = table.match(/(?<=^\| `)[a-z-]+/gm);
  expect([...new Set(listed)].sort()).toEqual([...flagsOf.keys()].sort());
});

test('every path in the repository that a page names exists', () => {
  const paths = PAGES.flatMap(spansOf).filter((span) =>
    /^(src|test|sql|scripts|bench|proto|docs)\/[\w./-]*$/.test(span),
  );
  expect(paths.length).toBeGreaterThan(0);
  expect(paths.filter((path) => !existsSync(assetPath(path)))).toEqual([]);
});
