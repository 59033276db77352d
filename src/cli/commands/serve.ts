import { once } from 'node:events';
import { findCheckpoint } from '../../catalog/catalog.js';
import type { Hash } from '../../chain/hex.js';
import { startServer } from '../../library/start-server.js';
import { namesExport } from '../../library/target.js';
import { action, type Context } from '../action.js';
import { expectedHashOption } from '../options/proofs.js';
import { addServeFlags, listenOptions, type ServeFlags } from '../options/serve.js';
import { optimizeLater } from '../v8-tuning.js';

type Flags = ServeFlags & { expectedHash?: Hash };

async function whatToServe({ args: [target], options: { expectedHash }, store, checkpoints }: Context<Flags>) {
  if (target !== undefined && namesExport(target)) return { directory: target, expectedHash };
  const [{ database }, published] = [await store(), await checkpoints()];
  // An empty database is more likely a wrong --database than one to wait for.
  if (target === undefined) await findCheckpoint(published, 'latest');
  return { checkpoints: published, id: target, expectedHash, runs: () => [database] };
}

export const define = action<Flags>({
  flags: (command) =>
    addServeFlags(command)
      .argument('[id]', 'a checkpoint to stay on, or an export directory (default: move to each new checkpoint)')
      .addOption(expectedHashOption()),
  example: 'serve --port 8545 --max-lag 1m',
  async run(context) {
    const { options, progress, json } = context;
    optimizeLater();
    const server = await startServer({ ...listenOptions(options), ...(await whatToServe(context)), progress });
    const stopped = once(context.stopSignal(), 'abort');
    process.stdout.write(json ? `${JSON.stringify({ url: server.url })}\n` : `Serving on ${server.url}\n`);
    await stopped;
    await server.close();
    return undefined;
  },
});
