import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** A self-signed certificate for loopback, and the environment in which a command trusts it. It needs `openssl`. */
export function loopbackCertificate(space) {
  const request = 'req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 1 -subj /CN=provider';
  execFileSync('openssl', `${request} -addext subjectAltName=IP:127.0.0.1`.split(' '), {
    cwd: space.root,
    stdio: 'pipe',
  });
  const tls = { key: readFileSync(space.path('key.pem')), cert: readFileSync(space.path('cert.pem')) };
  return { tls, trusting: { NODE_EXTRA_CA_CERTS: space.path('cert.pem') } };
}
