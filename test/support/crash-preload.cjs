// Loaded into the CLI with --require. It watches the durable steps from outside, and strikes at the one that CRASH_PLAN names.
const fs = require('node:fs');
const http = require('node:http');
const { syncBuiltinESMExports } = require('node:module');
const { join } = require('node:path');
const { isMainThread } = require('node:worker_threads');

/** `step` counts the steps whose description matches `among`. `when` is before, during or after. */
const { fault, among, step, when, delayMs = 0 } = JSON.parse(process.env.CRASH_PLAN);
const home = process.env.EVM_STATE_HOME;

const FAULTS = {
  kill: () => process.kill(process.pid, 'SIGKILL'),
  freeze: () => process.kill(process.pid, 'SIGSTOP'),
  engine: () => process.kill(JSON.parse(fs.readFileSync(join(home, 'engine/engine.json'), 'utf8')).pid, 'SIGKILL'),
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

let seen = 0;
/** Announces a step, and returns what to call once it is done. */
function begin(description) {
  if (!fault || !new RegExp(among).test(description) || ++seen !== step) return () => {};
  let struck = false;
  const strike = () => {
    if (struck) return;
    struck = true;
    fs.writeSync(2, `struck ${when} ${description.slice(0, 70)}\n`);
    FAULTS[fault]();
  };
  if (when === 'before') strike();
  if (when === 'during') setTimeout(strike, delayMs).unref();
  return when === 'during' && delayMs > 20 ? () => {} : strike;
}

function watch(owner, name, describe) {
  const original = owner[name];
  owner[name] = function (...args) {
    const description = describe(...args);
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
  http.request = (url, ...rest) => {
    const outgoing = request(url, ...rest);
    const params = new URL(outgoing.path, 'http://127.0.0.1').searchParams;
    if (!params.has('query_id')) return outgoing;
    outgoing.write = (chunk, ...more) => {
      const text = (params.get('query') ?? String(chunk)).replace(/--.*/g, '').replace(/\s+/g, ' ').trim();
      const kind = /^(INSERT|ALTER|CREATE|TRUNCATE|RENAME|DROP)/.test(text) ? 'write' : 'read';
      const subject = params.get('param_key') ?? params.get('param_state');
      outgoing.prependOnceListener('response', begin([kind, subject, text].filter(Boolean).join(' ')));
      delete outgoing.write;
      return outgoing.write(chunk, ...more);
    };
    return outgoing;
  };
}

if (isMainThread) {
  const file = (verb, pattern) => (path) => pattern.test(path) && `file ${verb} ${String(path).split('/').at(-1)}`;
  watch(fs.promises, 'open', (path, flags) => flags === 'wx' && file('create', /./)(path));
  watch(fs.promises, 'rename', (_, path) => file('rename', /./)(path));
  watch(fs, 'mkdir', file('lock', /\/locks\/./));
  watch(fs, 'writeFileSync', file('sign', /\/locks\/./));
  watch(fs, 'rmSync', file('unsign', /\/locks\/./));
  watchStatements();
  syncBuiltinESMExports();
}
