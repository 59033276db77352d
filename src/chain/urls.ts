import { BlockList, isIP } from 'node:net';

/** The URL, if it is a valid one of http or https. */
export function httpUrl(text: string): URL | undefined {
  const url = URL.parse(text);
  return url?.protocol === 'http:' || url?.protocol === 'https:' ? url : undefined;
}

/** The URL, if it is a valid one of ws or wss. */
export function socketUrl(text: string): URL | undefined {
  const url = URL.parse(text);
  if (url) url.hash = '';
  return url?.protocol === 'ws:' || url?.protocol === 'wss:' ? url : undefined;
}

export function isLoopback(host: string): boolean {
  if (isIP(host) === 0) return host === 'localhost';
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}

export const isOnThisMachine = ({ hostname }: URL): boolean => hostname === '[::1]' || isLoopback(hostname);

/** Whether credentials can go to this origin without crossing a network in plain text. */
export function isConfidential(origin: string): boolean {
  const url = new URL(origin);
  return url.protocol === 'https:' || isOnThisMachine(url);
}
