import { transform } from 'esbuild';
import { expect, test } from 'vitest';
import { has } from '../support/prerequisites.mjs';
import { blocksOf, GUIDES, missingLine, read } from './markdown.js';
import { startReader } from './reader.js';

const TSC = 'tsc --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node *.mts';
const hasShellTools = has('curl') && has('jq');
const isCode = ({ language }) => language === 'sh' || language === 'ts';

test.skipIf(!hasShellTools).concurrent.for(GUIDES)('%s runs, and prints what it shows', async (page, context) => {
  context.skip(read(page).includes('$DATABASE_URL') && !has('postgres'));
  context.skip(read(page).includes('$ENODE') && !has('geth'));
  const databases = read(page).match(/(?<=-database |CH_DATABASE=|"database": ")\w+/g) ?? [];
  const reader = await startReader(context, databases, read(page));
  const blocks = blocksOf(page);

  async function runModule(name: string, source: string) {
    reader.save(`${name}.mts`, source);
    reader.save(`${name}.mjs`, (await transform(source, { loader: 'ts', target: 'node20' })).code);
    return reader.run(`node ${name}.mjs`);
  }

  for (const [at, block] of blocks.entries()) {
    const { language, marks, code } = block;
    if (marks.file) reader.save(marks.file, code);
    if (!isCode(block) || marks.skip) continue;
    if ('after-transfer' in marks) await reader.transfer();
    const runShell = 'background' in marks ? reader.start : reader.run;
    const { code: exit, output } = await (language === 'ts'
      ? runModule(`example-${at}`, reader.localize(code))
      : runShell(code));
    context.expect(exit, code + output).toBe(Number(marks.exit ?? 0));
    const shown = blocks[at + 1];
    if (shown?.language === 'text') {
      context.expect(missingLine(reader.localize(shown.code), output), code + output).toBeUndefined();
    }
  }
  if (blocks.some(({ language }) => language === 'ts')) {
    context.expect(await reader.run(TSC)).toEqual({ code: 0, output: '' });
  }
});

test('only installing, starting the chain, and what needs the votes of BSC are left unrun', () => {
  const unrun = GUIDES.flatMap((page) =>
    blocksOf(page).flatMap((block, at, blocks) => {
      const isOutput = block.language === 'text' && at > 0 && isCode(blocks[at - 1]) && !blocks[at - 1].marks.skip;
      const isRun = (isCode(block) && !block.marks.skip) || block.marks.file;
      return isRun || isOutput ? [] : `${page}: ${block.marks.skip ?? block.code}`;
    }),
  );
  expect(unrun.sort()).toEqual([
    'README.md: installation',
    'docs/guides/finality.md: bsc',
    'docs/guides/finality.md: bsc',
    'docs/guides/library.md: installation',
    'docs/guides/one-slot.md: devnet',
  ]);
});

test('shown output must appear, whole lines and in order', () => {
  const output = `id  ${'a'.repeat(32)}\nresult  1000\ndata  0x03e8`;
  expect(missingLine(`id ${'b'.repeat(32)}\ndata 0x…e8`, output)).toBeUndefined();
  expect(missingLine('result 100', output)).toBe('result 100');
  expect(missingLine('data 0x03e8\nresult 1000', output)).toBe('result 1000');
});
