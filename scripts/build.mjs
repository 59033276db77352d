// Builds dist/: the TypeScript, then each step under scripts/build/ in name order.
import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execFileSync('node_modules/.bin/tsc', ['--noCheck'], { stdio: 'inherit' });
chmodSync('dist/cli/main.js', 0o755);
for (const step of readdirSync('scripts/build').sort()) if (step.endsWith('.mjs')) await import(`./build/${step}`);
