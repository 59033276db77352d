// A PostgreSQL server of a test's or a benchmark's own, on loopback.
import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chown, mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePorts } from './loopback.mjs';
import { has, POSTGRES_BIN } from './prerequisites.mjs';
import { startTool } from './tool-process.mjs';

export const hasPostgres = has('postgres');

const idOfNobody = (flag) => Number(execFileSync('id', [flag, 'nobody']));

/** `settings` are those of postgresql.conf. */
export async function startPostgres(settings = { fsync: 'off' }) {
  const directory = await mkdtemp(join(tmpdir(), 'evm-state-postgres-'));
  const password = randomBytes(12).toString('hex');
  await writeFile(join(directory, 'password'), password);
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: idOfNobody('-u'), gid: idOfNobody('-g') } : undefined;
  if (user) for (const name of ['.', 'password']) await chown(join(directory, name), user.uid, user.gid);
  const setup = '--pgdata=data --username=admin --pwfile=password --auth=scram-sha-256 --no-sync --no-locale -EUTF8';
  await promisify(execFile)(join(POSTGRES_BIN, 'initdb'), setup.split(' '), { ...user, cwd: directory, env: {} });

  const [port] = await freePorts(1);
  const all = { listen_addresses: '127.0.0.1', port, unix_socket_directories: '', ...settings };
  const args = ['-D', 'data', ...Object.entries(all).flatMap(([name, value]) => ['-c', `${name}=${value}`])];
  const announces = [/(ready to accept connections)/];
  // This signal makes it end its children and free its shared memory, at once.
  const server = await startTool(join(POSTGRES_BIN, 'postgres'), args, {
    directory,
    announces,
    user,
    stopSignal: 'SIGQUIT',
  });

  async function connect(name) {
    const url = `postgres://admin:${password}@127.0.0.1:${port}/${name}`;
    const client = new pg.Client(url);
    client.on('error', () => {});
    await client.connect();
    return { name, url, client, rows: async (text, ...values) => (await client.query(text, values)).rows };
  }
  const admin = await connect('postgres');
  return {
    password,
    admin,
    connect,
    close: server.close,
    /** An empty database, and a connection to it. */
    async newDatabase() {
      const name = `t_${randomBytes(6).toString('hex')}`;
      await admin.rows(`CREATE DATABASE ${name}`);
      return connect(name);
    },
  };
}
