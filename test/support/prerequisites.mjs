// What some tests need beyond the npm packages. They are skipped without it, unless REQUIRE_TOOLS is set, as in CI.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Where `make NAME` puts the program. */
export const toolPath = (name) => inCheckout(`localdata/toolchain/bin/${name}`);
export const CORPUS = inCheckout('../shared/corpus/');
/** Where Debian's and Ubuntu's packages put it, and a logger for it. */
export const ZOOKEEPER_JARS = ['/usr/share/java/zookeeper.jar', '/usr/share/java/slf4j-simple.jar'];

const POSTGRES_HOME = '/usr/lib/postgresql';
/** The programs of the newest PostgreSQL server that Debian's or Ubuntu's packages have installed. */
export const POSTGRES_BIN =
  process.env.POSTGRES_BIN ||
  (existsSync(POSTGRES_HOME) ? readdirSync(POSTGRES_HOME) : [])
    .sort((a, b) => b - a)
    .map((version) => `${POSTGRES_HOME}/${version}/bin`)
    .find((folder) => existsSync(`${folder}/initdb`));

const madeBy = (target, path) => ({ isPresent: () => existsSync(path), remedy: `run \`make ${target}\`` });

const PREREQUISITES = {
  geth: {
    isPresent: () => existsSync(process.env.GETH_BIN || toolPath('geth')),
    remedy: 'run `make geth`, and unset GETH_BIN or correct it',
  },
  bsc: madeBy('bsc', toolPath('bsc')),
  fireeth: madeBy('fireeth', toolPath('fireeth')),
  wasmtime: madeBy('wasmtime', inCheckout('localdata/wasmtime')),
  foundry: madeBy('foundry', inCheckout('test/tools/foundry/node_modules')),
  hardhat: madeBy('hardhat', inCheckout('test/tools/hardhat/node_modules')),
  'substreams-core': madeBy('substreams-core', inCheckout('test/tools/substreams-core/node_modules')),
  contracts: madeBy('contracts', inCheckout('bench/peers/contracts/node_modules')),
  openssl: { isPresent: () => !spawnSync('openssl', ['version']).error, remedy: 'install it on the PATH' },
  curl: { isPresent: () => !spawnSync('curl', ['--version']).error, remedy: 'install it on the PATH' },
  jq: { isPresent: () => !spawnSync('jq', ['--version']).error, remedy: 'install it on the PATH' },
  zookeeper: {
    isPresent: () => ZOOKEEPER_JARS.every(existsSync) && !spawnSync('java', ['-version']).error,
    remedy: 'install libzookeeper-java and default-jre-headless with apt',
  },
  postgres: {
    isPresent: () => existsSync(`${POSTGRES_BIN}/initdb`),
    remedy: 'install postgresql with apt, or name the folder of its initdb in POSTGRES_BIN',
  },
  corpus: { isPresent: () => existsSync(CORPUS), remedy: `put it at ${CORPUS}` },
};

export const has = (name) => PREREQUISITES[name].isPresent();

/** Fails if any test would be skipped for lack of a tool or of data. */
export function requireAll() {
  const missing = Object.entries(PREREQUISITES).filter(([name]) => !has(name));
  if (missing.length === 0) return;
  const lines = missing.map(([name, { remedy }]) => `  ${name}: ${remedy}`);
  throw new Error(['REQUIRE_TOOLS is set, and these are missing:', ...lines].join('\n'));
}
