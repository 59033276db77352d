import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { type ErrorCode, InputError, messageOf } from '../chain/errors.js';

/** Gives the port that the server has got. `refusal` words the error around the system's reason. */
export async function listenOn(
  server: Server,
  { host, port }: { host: string; port: number },
  code: ErrorCode,
  refusal: (reason: string) => string,
): Promise<number> {
  await once(server.listen(port, host), 'listening').catch((cause) => {
    throw new InputError(code, refusal(messageOf(cause)), { cause });
  });
  return (server.address() as AddressInfo).port;
}
