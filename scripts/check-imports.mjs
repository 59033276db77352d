// Checks that imports under src/ point down the list of folders, never up: node scripts/check-imports.mjs [SRC]
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';

/** From the top. `index` and `library` are the library's entry point, two files in src/. */
const LAYERS = 'cli index library sync serve export checkpoint runner sources proofs store mapper trie chain'.split(
  ' ',
);

/** The relative path after `from`, `import`, `import(` or `require(`, which covers types and re-exports too. */
const IMPORT = /\b(?:from|import|require)\s*\(?\s*(?:\/\*.*?\*\/\s*)?['"`](\.\.?\/[^'"`]*)/g;
const SOURCE = /\.[cm]?[jt]s$/;

const layerOf = (path) => path.split(sep)[0].replace(SOURCE, '');

function problemsOf(root, file) {
  const own = layerOf(file);
  if (!LAYERS.includes(own)) return [`${join(root, file)}: ${own} has no place in scripts/check-imports.mjs`];
  const text = readFileSync(join(root, file), 'utf8');
  return [...text.matchAll(IMPORT)].flatMap(({ 1: specifier, index }) => {
    const target = layerOf(relative(root, join(root, dirname(file), specifier)));
    if (!LAYERS.slice(0, LAYERS.indexOf(own)).includes(target)) return [];
    const line = text.slice(0, index).split('\n').length;
    return [`${join(root, file)}:${line}: ${own} may not import from ${target}, which is above it`];
  });
}

const root = process.argv[2] ?? 'src';
const files = readdirSync(root, { recursive: true }).filter((file) => SOURCE.test(file));
const problems = files.sort().flatMap((file) => problemsOf(root, file));
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
