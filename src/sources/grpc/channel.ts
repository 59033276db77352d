import type { ClientHttp2Stream } from 'node:http2';
import { promisify } from 'node:util';
import { gunzip, gunzipSync } from 'node:zlib';
import type { Transport } from '@connectrpc/connect';
import type { Compression } from '@connectrpc/connect/protocol';
import { compressionGzip, createGrpcTransport, Http2SessionManager } from '@connectrpc/connect-node';
import { asBuffer } from '../../chain/hex.js';
import { taskScope } from '../../chain/scope.js';
import { isConfidential } from '../../chain/urls.js';
import { MAX_BLOCK_BYTES } from '../../mapper/host.js';
import type { GrpcOptions } from './options.js';

/** One HTTP/2 connection, and what each call on it needs. */
export interface Channel {
  transport: Transport;
  call: { headers: Record<string, string>; signal: AbortSignal };
  /** Ends every call. */
  close(): void;
}

/** How much a provider may send ahead of the reader. HTTP/2's default of 64 KiB allows 1.3 MB/s at 50 ms. */
const WINDOW_BYTES = 16 * 2 ** 20;
const SMALL_MESSAGE_BYTES = 64 * 2 ** 10;

class WideSession extends Http2SessionManager {
  override async request(...args: Parameters<Http2SessionManager['request']>): Promise<ClientHttp2Stream> {
    const stream = await super.request(...args);
    // Settings widen only the window of each stream, not the connection's.
    stream.session?.setLocalWindowSize(WINDOW_BYTES);
    // Connect stops listening once it drops a session, which may still fail then. The call has its own error.
    stream.session?.on('error', () => {});
    return stream;
  }
}

/** Connect's own gzip makes a trip to the thread pool for every 16 KiB. A gzip member ends with its inflated size. */
const gzip: Compression = {
  ...compressionGzip,
  async decompress(bytes, readMaxBytes) {
    const size = asBuffer(bytes).readUInt32LE(bytes.length - 4);
    if (size > readMaxBytes) return compressionGzip.decompress(bytes, readMaxBytes);
    const options = { chunkSize: size + 64, maxOutputLength: size + 1 };
    return size < SMALL_MESSAGE_BYTES ? gunzipSync(bytes, options) : promisify(gunzip)(bytes, options);
  },
};

export function openChannel(options: GrpcOptions, signal: AbortSignal): Channel {
  const sessionManager = new WideSession(options.url, {}, { settings: { initialWindowSize: WINDOW_BYTES } });
  const transport = createGrpcTransport({
    baseUrl: options.url,
    sessionManager,
    acceptCompression: [gzip],
    readMaxBytes: MAX_BLOCK_BYTES,
    binaryOptions: { readUnknownFields: false },
  });
  const open = taskScope(signal);
  open.signal.addEventListener('abort', () => sessionManager.abort());
  return { transport, call: { headers: credentialHeaders(options), signal: open.signal }, close: open.end };
}

function credentialHeaders({ url, apiKey, token }: GrpcOptions): Record<string, string> {
  if (!isConfidential(url)) return {};
  if (apiKey) return { 'x-api-key': apiKey };
  return token ? { authorization: `Bearer ${token}` } : {};
}
