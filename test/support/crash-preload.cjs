// Loaded into the CLI with --require. It watches the durable steps from outside, and strikes at the one that CRASH_PLAN names.
const fs = require('node:fs');
const http = require('node:http');
const { syncBuiltinESMExports } = require('node:module');
const { Socket } = require('node:net');
const { join } = require('node:path');
const { isMainThread } = require('node:worker_threads');

/**
 * `step` counts the steps whose description matches `among`, and `when` is before, during or after. The step `each` strikes
 * during and after them all. A write to `port` is a step too. `skipsSyncs` is for showing that a test can fail.
 */
const { fault, among, step, when, delayMs = 0, port, skipsSyncs } = JSON.parse(process.env.CRASH_PLAN);
const home = process.env.EVM_STATE_HOME;

const enginePid = () => JSON.parse(fs.readFileSync(join(home, 'engine/engine.json'), 'utf8')).pid;

const FAULTS = {
  kill: () => process.kill(process.pid, 'SIGKILL'),
  freeze: () => process.kill(process.pid, 'SIGSTOP'),
  engine: () => process.kill(enginePid(), 'SIGKILL'),
  halt: () => process.kill(enginePid(), 'SIGSTOP') && FAULTS.freeze(),
  fill() {
    const ballast = fs.openSync('ballast', 'w');
    try {
      for (const piece = Buffer.alloc(1 << 20); ; ) fs.writeSync(ballast, piece);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
    fs.closeSync(ballast);
  },
};

function strike(moment, description) {
  fs.writeSync(2, `struck ${moment} ${description.slice(0, 70)}\n`);
  FAULTS[fault]();
}

let underWay = 0;
/** Only a step that leaves no other under way is called over. */
function strikeEach(description) {
  underWay++;
  const timer = description.startsWith('write') && setTimeout(strike, delayMs, 'during', description);
  return () => {
    clearTimeout(timer);
    strike(--underWay > 0 ? 'during' : 'after', description);
  };
}

let seen = 0;
/** Announces a step, and returns what to call once it is done. */
function begin(description) {
  if (!fault || !new RegExp(among).test(description)) return () => {};
  if (step === 'each') return strikeEach(description);
  if (++seen !== step) return () => {};
  let struck = false;
  const strikeOnce = () => {
    if (struck) return;
    struck = true;
    strike(when, description);
  };
  if (when === 'before') strikeOnce();
  if (when === 'during') setTimeout(strikeOnce, delayMs).unref();
  return when === 'during' && delayMs > 20 ? () => {} : strikeOnce;
}

function watch(owner, name, describe) {
  const original = owner[name];
  owner[name] = function (...args) {
    const description = describe.apply(this, args);
    if (!description) return original.apply(this, args);
    const done = begin(description);
    const callback = args.at(-1);
    if (typeof callback === 'function') {
      return original.call(this, ...args.slice(0, -1), (...results) => {
        done();
        callback(...results);
      });
    }
    const result = original.apply(this, args);
    if (result instanceof Promise) return result.finally(done);
    done();
    return result;
  };
}

/** A request to ClickHouse leaves with its first write. The statement is in that, or in the URL if rows follow. */
function watchStatements() {
  const { request } = http;
  // A command syncs a change of the schema itself, after the reply. So that is over only once the next statement is sent.
  let endSchemaChange;
  http.request = (url, ...rest) => {
    const outgoing = request(url, ...rest);
    const params = new URL(outgoing.path, 'http://127.0.0.1').searchParams;
    if (!params.has('query_id')) return outgoing;
    const first =
      (method) =>
      (chunk, ...more) => {
        const text = (params.get('query') ?? String(chunk)).replace(/--.*/g, '').replace(/\s+/g, ' ').trim();
        const kind = /^(INSERT|ALTER|CREATE|TRUNCATE|RENAME|DROP)/.test(text) ? 'write' : 'read';
        const subject = params.get('param_key') ?? params.get('param_state');
        endSchemaChange?.();
        endSchemaChange = undefined;
        const end = begin([kind, subject, text].filter(Boolean).join(' '));
        const isLate = step === 'each' && /^(CREATE|RENAME|DROP)/.test(text);
        outgoing.prependOnceListener('response', isLate ? () => (endSchemaChange = end) : end);
        delete outgoing.write;
        delete outgoing.end;
        return outgoing[method](chunk, ...more);
      };
    return Object.assign(outgoing, { write: first('write'), end: first('end') });
  };
}

if (isMainThread) {
  const file = (verb, pattern) => (path) => pattern.test(path) && `file ${verb} ${String(path).split('/').at(-1)}`;
  watch(fs.promises, 'open', (path, flags) => flags === 'wx' && file('create', /./)(path));
  watch(fs.promises, 'rename', (_, path) => file('rename', /./)(path));
  watch(fs, 'mkdir', file('lock', /\/locks\/./));
  watch(fs, 'writeFileSync', file('sign', /\/locks\/./));
  watch(fs, 'rmSync', file('unsign', /\/locks\/./));
  for (const name of ['writeFile', 'appendFile', 'rm']) watch(fs.promises, name, file(name, /\/snap\//));
  if (port) {
    watch(Socket.prototype, 'write', function () {
      return this.remotePort === port && 'send';
    });
  }
  if (skipsSyncs) {
    const { open } = fs.promises;
    fs.promises.open = async (...args) => Object.assign(await open(...args), { async sync() {} });
  }
  watchStatements();
  syncBuiltinESMExports();
}
