// Checks that package-lock.json names the native build of every package for every platform. npm leaves out those that
// its registry does not serve, and `npm ci` on such a platform then installs no binary. `--fix` puts them back.
import { readFileSync, writeFileSync } from 'node:fs';

const PLATFORM = /\b(darwin|linux)-(arm64|x64)(-gnu)?$/;
const lock = JSON.parse(readFileSync('package-lock.json', 'utf8'));

/** Whether the package at `path` finds `name` in its own node_modules or in one above. */
function resolves(path, name) {
  if (nested(path, name) in lock.packages) return true;
  return path !== '' && resolves(path.slice(0, Math.max(0, path.lastIndexOf('/node_modules/'))), name);
}

function nested(path, name) {
  return `${path && `${path}/`}node_modules/${name}`;
}

/** An entry without a checksum, which only the registry could give: npm then checks against the registry's own. */
function entryFor(name, version, { dev, license }) {
  const [, os, cpu, gnu] = PLATFORM.exec(name) ?? [];
  if (!os || !/^\d/.test(version)) return undefined;
  return { version, cpu: [cpu], dev, libc: gnu && ['glibc'], license, optional: true, os: [os] };
}

const fix = process.argv.includes('--fix');
for (const [path, owner] of Object.entries(lock.packages)) {
  for (const [name, version] of Object.entries(owner.optionalDependencies ?? {})) {
    if (resolves(path, name)) continue;
    const entry = entryFor(name, version, owner);
    if (fix && entry) {
      lock.packages[nested('', name)] = entry;
    } else {
      const remedy = entry ? 'Run: node scripts/check-lock.mjs --fix' : 'Install from a registry that serves it.';
      console.error(`package-lock.json lacks ${name}@${version}. ${remedy}`);
      process.exitCode = 1;
    }
  }
}
if (fix) {
  lock.packages = Object.fromEntries(Object.entries(lock.packages).sort(([a], [b]) => a.localeCompare(b, 'en')));
  writeFileSync('package-lock.json', `${JSON.stringify(lock, null, 2)}\n`);
}
