// Builds dist/: the TypeScript, then each step under scripts/build/ in name order.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execFileSync('node_modules/.bin/tsc', ['--noCheck'], { stdio: 'inherit' });
for (const step of readdirSync('scripts/build').sort()) await import(`./build/${step}`);
