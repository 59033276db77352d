// npm runs this when it packs the package or installs it from git, which need a build. It also runs it after `npm ci`,
// which `make build` follows, and for every `npx evm-state` in a checkout, which must not replace the files in use.
if (!['ci', 'exec'].includes(process.env.npm_command)) await import('./build.mjs');
