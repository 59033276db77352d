import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { openChannel } from '../../src/sources/grpc/channel.js';
import { resolveGrpcOptions } from '../../src/sources/grpc/options.js';

// Nothing here connects: options are only checked, and a channel connects at its first call.
const bsc = resolveChain('bsc');
beforeEach(() => void vi.stubEnv('SUBSTREAMS_API_KEY', 'the-secret').stubEnv('SUBSTREAMS_API_TOKEN', ''));
afterEach(() => void vi.unstubAllEnvs());

test.for([
  ['substreams', undefined, 'https://bsc.substreams.pinax.network'],
  ['firehose', undefined, 'https://bsc.firehose.pinax.network'],
  ['substreams', 'provider.invalid:9000', 'https://provider.invalid:9000'],
  ['firehose', 'http://[::1]:9000/', 'http://[::1]:9000'],
])('the %s endpoint %s is %s', ([name, endpoint, url]) => {
  expect(resolveGrpcOptions(name, bsc, endpoint)).toEqual({ url, apiKey: 'the-secret' });
});

test.for(['', 'a b:1', 'host:99999', 'ftp://host', 'host:443/the-path-key', 'https://user:the-path-key@host'])(
  'the endpoint "%s" is refused without being repeated',
  (endpoint) => {
    const refusal = { code: 'bad_endpoint', message: expect.not.stringContaining('the-path-key') };
    expect(() => resolveGrpcOptions('substreams', bsc, endpoint)).toThrow(expect.objectContaining(refusal));
  },
);

test('a chain that is not built in needs an endpoint', () => {
  expect(() => resolveGrpcOptions('firehose', resolveChain(1515, 'never'))).toThrow('Add --endpoint');
});

test('only a plain-text endpoint does without a key', () => {
  vi.stubEnv('SUBSTREAMS_API_KEY', ' ');
  expect(() => resolveGrpcOptions('substreams', bsc)).toThrow(expect.objectContaining({ code: 'no_api_key' }));
  expect(resolveGrpcOptions('substreams', bsc, 'http://127.0.0.1:9000')).toEqual({ url: 'http://127.0.0.1:9000' });
});

test('a key that cannot be a header is refused', () => {
  vi.stubEnv('SUBSTREAMS_API_KEY', 'two\nlines');
  expect(() => resolveGrpcOptions('substreams', bsc)).toThrow(expect.objectContaining({ code: 'bad_api_key' }));
});

test.for([
  ['https://provider.invalid', true],
  ['http://localhost:9000', true],
  ['http://127.0.0.1:9000', true],
  ['http://provider.invalid', false],
  ['http://127.0.0.1.provider.invalid', false],
])('calls to %s carry the key: %s', ([url, isSent]) => {
  const channel = openChannel({ url, apiKey: 'the-secret', token: 'the-token' }, new AbortController().signal);
  channel.close();
  expect(channel.call.headers).toEqual(isSent ? { 'x-api-key': 'the-secret' } : {});
});
