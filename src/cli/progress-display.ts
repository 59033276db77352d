import { createRequire } from 'node:module';
import type { SingleBar } from 'cli-progress';
import { figure } from '../chain/figures.js';
import type { Progress, Step } from '../chain/progress.js';
import { redact } from '../chain/secrets.js';

const LOG_EVERY_MS = 10_000;

function duration(seconds: number): string {
  if (seconds < 120) return `${Math.ceil(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** A step in words, with the rate and time left that follow from an earlier step of the same task. */
export function describeStep(step: Step, earlier: { done: number; secondsAgo: number }): string {
  const count = (value: number): string => figure(Math.round(value));
  const rate = earlier.secondsAgo > 0 ? (step.done - earlier.done) / earlier.secondsAgo : 0;
  const left = step.total === undefined ? (step.secondsLeft ?? 0) : (step.total - step.done) / rate;
  return [
    `${count(step.done)}${step.total === undefined ? '' : `/${count(step.total)}`} ${step.unit}`,
    rate > 0 && `${rate < 10 ? rate.toFixed(1) : count(rate)} ${step.unit}/s`,
    rate > 0 && left > 0 && `${duration(left)} left`,
    step.detail,
  ]
    .filter(Boolean)
    .join(', ');
}

/** Progress on stderr: a bar on a terminal, an occasional line otherwise. One of several has a `label`, and no bar. */
export function progressDisplay(label?: string): Progress & { close(): void } {
  const log = (line: string): void => void process.stderr.write(`${label === undefined ? '' : `${label}: `}${line}\n`);
  let bar: SingleBar | undefined;
  let task: string | undefined;
  let logged = performance.now();
  /** Two steps of the current task, some seconds apart. The rate is taken since the older. */
  let marks: { done: number; at: number }[] = [];
  const close = (): void => {
    bar?.stop();
    bar = undefined;
  };
  return {
    close,
    note(message) {
      close();
      log(redact(message));
    },
    step(step) {
      const now = performance.now();
      if (step.task !== task) marks = [];
      task = step.task;
      if (now - (marks.at(-1)?.at ?? -Infinity) > LOG_EVERY_MS)
        marks = [...marks.slice(-1), { done: step.done, at: now }];
      const since = marks[0] ?? { done: step.done, at: now };
      const text = (): string => describeStep(step, { done: since.done, secondsAgo: (now - since.at) / 1000 });
      if (process.stderr.isTTY && label === undefined) {
        bar ??= startBar();
        bar.update(step.total ? step.done / step.total : 0, { task, text: text() });
      } else if (now - logged >= LOG_EVERY_MS) {
        logged = now;
        log(`${task}: ${text()}`);
      }
    },
  };
}

function startBar(): SingleBar {
  const { SingleBar } = createRequire(import.meta.url)('cli-progress') as typeof import('cli-progress');
  const bar = new SingleBar({ format: '{task} [{bar}] {text}', barsize: 20, clearOnComplete: true, linewrap: true });
  bar.start(1, 0, { task: '', text: '' });
  return bar;
}
