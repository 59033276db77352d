// Rebuilds the CLI as CommonJS, with the packages that quick commands need as one file each. Node loads that several
// times as fast as the same ES modules, which would take longer than most commands' work. The library stays ESM.
import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { build, transform } from 'esbuild';

const OUT = 'dist/cli';
const BUNDLED = {
  '@clickhouse/client': 'clickhouse',
  '@noble/hashes/sha3.js': 'sha3',
  commander: 'commander',
  'jsonc-parser': 'jsonc-parser',
  'p-map': 'p-map',
  'p-queue': 'p-queue',
  'lru-cache': 'lru-cache',
  'viem/utils': 'viem',
  zod: 'zod',
  'zod/v4/core': 'zod',
  'p-retry': 'p-retry',
};
const common = { platform: 'node', target: 'node20.19', format: 'cjs' };

async function convert(name, onImport) {
  const path = `${OUT}/lib/${name}`;
  const up = relative(dirname(path), OUT);
  const { code } = await transform(readFileSync(`dist/${name}`), {
    ...common,
    supported: { 'dynamic-import': false },
    // Shipped files are found from a module two folders below the package's root, as the entry point is.
    define: { 'import.meta.url': 'ENTRY_URL' },
  });
  for (const [, id] of code.matchAll(/require\("(\.[^"]+)"\)/g)) onImport(join(dirname(name), id));
  const linked = code
    .replaceAll('ENTRY_URL', `require('node:url').pathToFileURL(\`\${__dirname}/${up}/main.js\`)`)
    .replace(/require\("([^"]+)"\)/g, (call, id) =>
      id in BUNDLED ? `require("${up}/vendor/${BUNDLED[id]}.js")` : call,
    );
  // esbuild exports through getters, which are slow to set up, and which a hot loop would call for every constant.
  const [getters = '', list = ''] = /^__export\(\w+, {([^}]*)}\);\nmodule\.exports = .*\n/m.exec(linked) ?? [];
  const exported = `Object.assign(exports, { __esModule: true, ${list.replaceAll('() => ', '')} });`;
  return { path, content: `'use strict';\n${linked.replace(getters, '')}${exported}\n` };
}

/** A bundle holds only what the CLI imports, which is a small part of zod and viem. */
function namesUsed(id, sources) {
  const clauses = [...sources.matchAll(new RegExp(`^import ([^;]+) from '${id}'`, 'gm'))].map(([, clause]) => clause);
  const names = [...new Set(clauses)].flatMap((clause) => {
    const space = /^\* as (\w+)/.exec(clause)?.[1];
    if (space) return sources.match(new RegExp(`(?<=\\b${space}\\s*\\.)\\w+`, 'g'));
    return [...(/^\w/.test(clause) ? ['default'] : []), ...(clause.match(/(?<=[{,]\s*)\w+/g) ?? [])];
  });
  return [...new Set(names)];
}

function licenceOf(folder) {
  const file = readdirSync(folder).find((found) => /^licen[cs]e/i.test(found));
  return `${folder.split('node_modules/').at(-1)}\n\n${readFileSync(`${folder}/${file}`, 'utf8')}`;
}

const modules = new Set(readdirSync('dist', { recursive: true }).filter((name) => /^cli\/.*\.js$/.test(name)));
const converted = [];
for (const name of modules) converted.push(await convert(name, (imported) => modules.add(imported)));
const sources = [...modules].map((name) => readFileSync(`dist/${name}`, 'utf8')).join('\n');
rmSync(OUT, { recursive: true });
for (const { path, content } of converted) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
const entries = new Set(Object.values(BUNDLED).map((out) => `${OUT}/${out}.mjs`));
for (const [id, out] of Object.entries(BUNDLED))
  appendFileSync(`${OUT}/${out}.mjs`, `export { ${namesUsed(id, sources)} } from '${id}';\n`);
const { metafile } = await build({
  ...common,
  entryPoints: [...entries],
  outdir: `${OUT}/vendor`,
  bundle: true,
  metafile: true,
  minifyWhitespace: true,
  mainFields: ['module', 'main'],
  logLevel: 'warning',
});
for (const entry of entries) rmSync(entry);
const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
const packages = new Set(inputs.flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
writeFileSync(`${OUT}/vendor/LICENSES.txt`, [...packages].map(licenceOf).join(`\n${'-'.repeat(80)}\n`));
writeFileSync(`${OUT}/package.json`, '{ "type": "commonjs" }\n');
writeFileSync(`${OUT}/main.js`, "#!/usr/bin/env node\nrequire('./lib/cli/main.js');\n", { mode: 0o755 });
