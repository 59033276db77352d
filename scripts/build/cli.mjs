// Rebuilds the CLI as CommonJS, with the packages that quick commands need as one file each. Node loads that several
// times as fast as the same ES modules, which would take longer than most commands' work. The library stays ESM.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { build, transform } from 'esbuild';

const OUT = 'dist/cli';
const BUNDLED = {
  '@clickhouse/client': 'clickhouse',
  '@noble/hashes/sha3.js': 'sha3',
  commander: 'commander',
  'jsonc-parser': 'jsonc-parser',
  'p-map': 'p-map',
  zod: 'zod',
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
  // esbuild exports through getters, which a hot loop would call for every constant that it imports.
  return { path, content: `'use strict';\n${linked}module.exports = { __esModule: true, ...module.exports };\n` };
}

function licenceOf(entry) {
  const [name] = /^(@[^/]+\/)?[^/]+/.exec(entry);
  const file = readdirSync(`node_modules/${name}`).find((found) => /^licen[cs]e/i.test(found));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
}

const modules = new Set(readdirSync('dist', { recursive: true }).filter((name) => /^cli\/.*\.js$/.test(name)));
const converted = [];
for (const name of modules) converted.push(await convert(name, (imported) => modules.add(imported)));
rmSync(OUT, { recursive: true });
for (const { path, content } of converted) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
await build({
  ...common,
  entryPoints: Object.entries(BUNDLED).map(([name, out]) => ({ in: name, out })),
  outdir: `${OUT}/vendor`,
  bundle: true,
  minifyWhitespace: true,
  mainFields: ['module', 'main'],
  logLevel: 'warning',
});
writeFileSync(
  `${OUT}/vendor/LICENSES.txt`,
  Object.keys(BUNDLED)
    .map(licenceOf)
    .join(`\n${'-'.repeat(80)}\n`),
);
writeFileSync(`${OUT}/package.json`, '{ "type": "commonjs" }\n');
writeFileSync(`${OUT}/main.js`, "#!/usr/bin/env node\nrequire('./lib/cli/main.js');\n", { mode: 0o755 });
