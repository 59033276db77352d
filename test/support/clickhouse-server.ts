import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { vi } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { CONFIG_FILE, LAUNCHER_QUERY, PORT_FILE } from '../../src/store/engine/config.js';

const ADMIN = { username: 'admin', password: 'admin-password' };

export const MANUAL = readFileSync(assetPath('docs/reference/server.md'), 'utf8');

/** A user as the manual creates it, without the grants that it adds for replicas unless they are asked for. */
export function documentedUser(name, { forReplicas = false, settings = {} } = {}) {
  const text = forReplicas ? MANUAL : MANUAL.slice(0, MANUAL.indexOf('\n## Replicas'));
  const password = new RegExp(`^CREATE USER ${name} IDENTIFIED BY '(.+)';$`, 'm').exec(text)[1];
  return { name, password, grants: text.match(new RegExp(`^GRANT .+(?= TO ${name};$)`, 'gm')), settings };
}

const elements = (entries) => entries.map(([name, content]) => `<${name}>${content}</${name}>`).join('');
const profile = ({ name, settings = {} }) => [name, elements(Object.entries(settings))];
const login = ({ name, password, grants }) => [
  name,
  elements(Object.entries({ password, profile: name, grants: elements(grants.map((grant) => ['query', grant])) })),
];

/** Every check that a server can be told to make is on. The launcher's own user can only start the listener. */
const config = (users, more) => `<clickhouse>
  ${more}
  <listen_host>127.0.0.1</listen_host>
  <http_port>0</http_port>
  <user_files_path>files/</user_files_path>
  <background_schedule_pool_size>16</background_schedule_pool_size>
  <max_table_size_to_drop>1</max_table_size_to_drop>
  <max_partition_size_to_drop>1</max_partition_size_to_drop>
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
    <table_engines_require_grant>true</table_engines_require_grant>
  </access_control_improvements>
  <users_config>${CONFIG_FILE}</users_config>
  <profiles><default/>${elements(users.map(profile))}</profiles>
  <quotas><default/></quotas>
  <users>
    <default>
      <password/>
      <grants><query>GRANT SYSTEM LISTEN, CREATE TEMPORARY TABLE, FILE ON *.*</query></grants>
    </default>
    <${ADMIN.username}>
      <password>${ADMIN.password}</password>
    </${ADMIN.username}>
    ${elements(users.map(login))}
  </users>
</clickhouse>`;

async function engineCommand() {
  const executable = process.env.EVM_STATE_CLICKHOUSE_BIN;
  if (executable) return [executable.includes('/') ? resolve(executable) : executable];
  const { libchdbPath } = await import('chdb/libchdb');
  return [process.execPath, assetPath('dist/store/engine/chdb-main.js'), libchdbPath()];
}

/**
 * The embedded engine's ClickHouse as a team's server, with ordinary logins. It has no storage for `CREATE USER`, so
 * each `{ name, password, grants, settings }` goes into its configuration, as does the XML in `more`.
 */
export async function startClickHouseServer(users, more = '') {
  const root = mkdtempSync(join(tmpdir(), 'evm-state-server-'));
  writeFileSync(join(root, CONFIG_FILE), config(users, more));
  const [program, ...leading] = await engineCommand();
  const options = [`--path=${root}/data/`, `--config-file=${CONFIG_FILE}`, `--query=${LAUNCHER_QUERY}`];
  const child = spawn(program, [...leading, 'local', ...options], { cwd: root, stdio: ['pipe', 'ignore', 'inherit'] });
  const ended = once(child, 'close');
  const readPort = () => /^(\d+)\n/.exec(readFileSync(join(root, PORT_FILE), 'utf8'))[1];
  const port = Number(await vi.waitFor(readPort, { timeout: 60_000, interval: 20 }));
  const url = `http://127.0.0.1:${port}`;
  return {
    port,
    url,
    /** Runs one statement as the administrator, with none of evm-state's settings. */
    async admin(query) {
      const headers = { 'x-clickhouse-user': ADMIN.username, 'x-clickhouse-key': ADMIN.password };
      const response = await fetch(url, { method: 'POST', headers, body: query });
      const text = await response.text();
      if (!response.ok) throw new Error(text);
      return text.trim();
    },
    async close() {
      child.kill('SIGKILL');
      await ended;
      rmSync(root, { recursive: true, force: true });
    },
  };
}
