import { readdirSync, readFileSync } from 'node:fs';
import { assetPath } from '../../src/disk/assets.js';

export interface Block {
  language: string;
  /** The words after the language, such as `background` or `exit=2`. */
  marks: Record<string, string>;
  code: string;
}

const FENCE = /^```(.*)\n([\s\S]*?)^```$/gm;

const docs = readdirSync(assetPath('docs'), { recursive: true, encoding: 'utf8' }).map((name) => `docs/${name}`);
export const PAGES = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...docs.filter((name) => name.endsWith('.md'))];
export const GUIDES = PAGES.filter((page) => page === 'README.md' || page.startsWith('docs/guides/'));

export const read = (page: string): string => readFileSync(assetPath(page), 'utf8');
export const proseOf = (page: string): string => read(page).replace(FENCE, '');
export const spansOf = (page: string): string[] => [...proseOf(page).matchAll(/`([^`]+)`/g)].map((span) => span[1]);

export function blocksOf(page: string): Block[] {
  return [...read(page).matchAll(FENCE)].map(([, info, code]) => {
    const [language, ...words] = info.split(' ');
    return { language, marks: Object.fromEntries(words.map((word) => [...word.split('='), ''])), code };
  });
}

/** The anchors that GitHub gives a page's headings. */
export function anchorsOf(page: string): string[] {
  const headings = proseOf(page).match(/(?<=^#+ ).+/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

/** The first line of `shown` that `output` lacks, in order. Spacing and ids may differ, and `…` stands for anything. */
export function missingLine(shown: string, output: string): string | undefined {
  const linesOf = (text: string) =>
    text
      .trim()
      .split('\n')
      .map((line) => line.trim().replace(/\s+/g, ' '));
  const lines = linesOf(output);
  let next = 0;
  return linesOf(shown).find((line) => {
    const literal = line.replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
    const pattern = new RegExp(`^${literal.replaceAll('…', '.*').replace(/\b[0-9a-f]{32}\b/g, '[0-9a-f]{32}')}$`);
    next = lines.findIndex((candidate, at) => at >= next && pattern.test(candidate)) + 1;
    return next === 0;
  });
}
