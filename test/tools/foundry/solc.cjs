#!/usr/bin/env node
// Stands in for the solc program, which forge would download, with the compiler from npm.
const { readFileSync } = require('node:fs');

if (process.argv.includes('--version')) console.log(`Version: ${require('solc/package.json').version}`);
else console.log(require('solc').compile(readFileSync(0, 'utf8')));
