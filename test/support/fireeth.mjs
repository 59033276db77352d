// StreamingFast's own Substreams and Firehose server on loopback, serving block files. `make fireeth` builds it.
import { once } from 'node:events';
import { mkdir, mkdtemp, readFile, rename, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { decode, frame } from './grpc-server.mjs';
import { freePorts } from './loopback.mjs';
import { has, toolPath } from './prerequisites.mjs';
import { startTool } from './tool-process.mjs';

export const hasFireeth = has('fireeth');

const HOST = '127.0.0.1';
const ETHEREUM_PROTOCOL = 2;
const ZSTD_BLOCK_BYTES = 2 ** 17;

/**
 * Starts the server with no blocks. It waits for ever for a bundle that it lacks, and Substreams ends a range only
 * once it has read the stop block too. `segment` is the number of blocks that a worker takes at a time.
 */
export async function startFireeth({ segment = 1000 } = {}) {
  const directory = await mkdtemp(join(tmpdir(), 'evm-state-fireeth-'));
  const store = join(directory, 'blocks');
  await mkdir(store);
  const ports = await freePorts(3);
  const [firehose, tier1, tier2] = ports.map((port) => `${HOST}:${port}`);
  const settings = {
    'config-file': '',
    'data-dir': directory,
    'common-merged-blocks-store-url': `file://${store}`,
    'common-live-blocks-addr': '',
    'common-auth-plugin': 'null://',
    'firehose-grpc-listen-addr': firehose,
    'substreams-tier1-grpc-listen-addr': tier1,
    'substreams-tier2-grpc-listen-addr': tier2,
    'substreams-tier1-subrequests-endpoint': tier2,
    'substreams-state-bundle-size': segment,
    'metrics-listen-addr': '',
    'pprof-listen-addr': '',
    // This one cannot be turned off.
    'log-level-switcher-listen-addr': `${HOST}:0`,
  };
  const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
  const args = ['start', 'firehose', 'substreams-tier1', 'substreams-tier2', ...flags];
  const { pid, until, close } = await startTool(toolPath('fireeth'), args, { directory, announces: [] });
  for (const port of ports) await until(`it listened on port ${port}`, () => accepts(port));

  /** The server must never see half a file. */
  async function publish(name, bytes) {
    await writeFile(join(directory, name), bytes);
    await rename(join(directory, name), join(store, name));
  }
  return {
    pid,
    close,
    /** The `--endpoint` of each source. */
    endpoints: { firehose: `http://${firehose}`, substreams: `http://${tier1}` },
    /** Serves a merged .dbin.zst file as it is. */
    addBundle: async (path) => publish(basename(path), await readFile(path)),
    /** Serves the bytes of consecutive Block messages from one hundred of numbers. */
    addBlocks(blocks) {
      const [first = 0] = decode(blocks[0])[3] ?? [];
      return publish(`${String(first - (first % 100)).padStart(10, '0')}.dbin.zst`, bundleOf(blocks));
    },
  };
}

async function accepts(port) {
  const socket = connect(port, HOST);
  const isOpen = await once(socket, 'connect').then(Boolean, () => false);
  socket.destroy();
  return isOpen;
}

/** The envelope of a block, with its parent as the last final block. */
function envelopeOf(block) {
  const { 1: [version] = [], 2: [hash] = [], 3: [number] = [0], 5: [header] = [] } = decode(block);
  const { 1: [parentHash] = [], 12: [time] = [] } = decode(header);
  const identity = { 1: number, 2: hash.toString('hex'), 3: parentHash.toString('hex'), 4: time };
  return { ...identity, 5: Math.max(number - 1, 0), 6: ETHEREUM_PROTOCOL, 7: Math.min(version, 3), 8: block };
}

function bundleOf(blocks) {
  // A record is a gRPC frame without the byte that says whether it is compressed.
  const records = blocks.map((block) => frame(envelopeOf(block), false).subarray(1));
  return asZstd(Buffer.concat([Buffer.from('dbin\0ETH01'), ...records]));
}

/** The server reads only zstd, and Node 20 has no encoder. So this is a frame of raw blocks (RFC 8878). */
function asZstd(bytes) {
  const blocks = Array.from({ length: Math.ceil(bytes.length / ZSTD_BLOCK_BYTES) }, (_, index) =>
    bytes.subarray(index * ZSTD_BLOCK_BYTES, (index + 1) * ZSTD_BLOCK_BYTES),
  );
  const framed = blocks.flatMap((block) => {
    const header = Buffer.alloc(3);
    header.writeUIntLE(block.length * 8 + Number(block === blocks.at(-1)), 0, 3);
    return [header, block];
  });
  return Buffer.concat([Buffer.from('28b52ffd0038', 'hex'), ...framed]);
}
