import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import type { TestContext } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { startHostedNode } from '../support/hosted-node.mjs';
import { startPostgres } from '../support/postgres.mjs';
import { POSTGRES_BIN } from '../support/prerequisites.mjs';
import { LARGE, startSnapChain } from '../support/snap-chain.mjs';
import { CLI, workspace } from '../support/workspace.js';
import { startDevnet } from './devnet.mjs';

/** Descriptor 3 is the reader's screen. A command that writes there prints text, as it would on a terminal. */
const EVM_STATE = `#!/bin/bash
[ /dev/fd/1 -ef /dev/fd/3 ] && screen=(--import 'data:text/javascript,process.stdout.isTTY=true')
exec "${process.execPath}" "\${screen[@]}" "${CLI}" "$@"
`;
const PROLOGUE = 'exec 2>&1 3>&1; set -aeo pipefail; source .variables';
const LISTENING = /(?:Serving on http:\/\/|Listening on )(127\.0\.0\.1:\d+)\n/;

/** anvil has no p2p port, so a page about peers gets geth. */
async function startPeerDevnet() {
  const chain = await startSnapChain('geth', 20_000);
  const node = await startHostedNode(chain.url, { isFinalAtOnce: true });
  return {
    env: { RPC_URL: node.url, ENODE: chain.enode, LARGE },
    transfer: () => chain.send(chain.trade(1)),
    close: () => Promise.all([node.close(), chain.close()]),
  };
}

/** Someone who follows one page: a chain, a project folder, and a shell that keeps its variables between blocks. */
export async function startReader({ onTestFinished }: TestContext, databases: string[], page: string) {
  const devnet = await (page.includes('$ENODE') ? startPeerDevnet() : startDevnet({ busy: page.includes('$BUSY') }));
  const postgres = page.includes('$DATABASE_URL') ? await startPostgres() : undefined;
  const space = workspace();
  const running = new Map<number, Promise<unknown>>();
  onTestFinished(async () => {
    for (const pid of running.keys()) process.kill(-pid, 'SIGKILL');
    await Promise.all([...running.values(), devnet.close(), postgres?.close()]);
    for (const name of databases) {
      await space.store.connection.send({ query: 'DROP DATABASE IF EXISTS {name:Identifier}', params: { name } });
    }
    await space.close();
  });

  mkdirSync(space.path('node_modules/.bin'), { recursive: true });
  writeFileSync(space.path('node_modules/.bin/evm-state'), EVM_STATE, { mode: 0o755 });
  symlinkSync(assetPath('.'), space.path('node_modules/evm-state'));
  for (const name of ['viem', '@types'])
    symlinkSync(assetPath(`node_modules/${name}`), space.path('node_modules', name));
  writeFileSync(space.path('.variables'), '');
  const { RPC_URL } = devnet.env;
  const PATH = [space.path('node_modules/.bin'), assetPath('node_modules/.bin'), process.env.PATH, POSTGRES_BIN ?? []]
    .flat()
    .join(delimiter);
  const local = { PATH, BSC_RPC: RPC_URL, ETH_RPC: RPC_URL, no_proxy: '127.0.0.1', NO_COLOR: '1' };
  // anvil keeps what a fork reads under HOME.
  const env = {
    ...process.env,
    HOME: space.root,
    ...space.env,
    ...devnet.env,
    ...local,
    DATABASE_URL: postgres?.admin.url,
  };

  /** Servers listen on free ports, which stand in for those that the page names. */
  const addresses = new Map<string, string>();
  const localize = (text: string): string =>
    text.replace(/127\.0\.0\.1:\d+/g, (documented) => {
      const address = addresses.get(documented);
      if (!address) throw new Error(`The page has started no server on ${documented}.`);
      return address;
    });

  function shell(script: string) {
    const child = spawn('bash', ['-c', `${PROLOGUE}\n${script}`], {
      cwd: space.root,
      env,
      detached: true,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const result = { code: null, output: '' };
    child.stdout.on('data', (chunk) => (result.output += chunk));
    const ended = once(child, 'close').then(([code]) => {
      running.delete(child.pid);
      return { ...result, code };
    });
    running.set(child.pid, ended);
    return { child, result, ended };
  }

  return {
    localize,
    transfer: devnet.transfer,
    save: (name: string, content: string) => writeFileSync(space.path(name), content),
    run: (script: string) => shell(`${localize(script)}\nexport -p > .variables`).ended,
    /** Starts a server, and counts it a success once it listens. */
    start(command: string) {
      const port = /--port (\d+)/.exec(command)?.[1] ?? '8545';
      const { child, result, ended } = shell(
        `${localize(command)
          .replace(/--port \d+/, '')
          .trim()} --port 0`,
      );
      const listening = new Promise((resolve) =>
        child.stdout.on('data', () => {
          const address = LISTENING.exec(result.output)?.[1];
          if (!address) return;
          addresses.set(`127.0.0.1:${port}`, address);
          resolve({ ...result, code: 0 });
        }),
      );
      return Promise.race([listening, ended.then(({ output }) => ({ code: 'ended early', output }))]);
    },
  };
}
