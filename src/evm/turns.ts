// Calls run on the thread that asks for them. So that sockets and timers get their turn too, they take only a few
// milliseconds of each turn of the event loop, and the rest wait in order.

const TURN_MS = 5;

let turnEnds: number | undefined;
let waiting: (() => void)[] = [];

/** Whether a call may run now. */
export function hasTime(): boolean {
  const now = performance.now();
  if (turnEnds === undefined) {
    turnEnds = now + TURN_MS;
    setImmediate(nextTurn);
  }
  return now <= turnEnds;
}

/** The waiting calls have time of their own, so that a quick one that has just arrived need not queue behind them. */
function nextTurn(): void {
  const ends = performance.now() + TURN_MS;
  let done = 0;
  while (done < waiting.length && (done === 0 || performance.now() < ends)) waiting[done++]?.();
  waiting = waiting.slice(done);
  turnEnds = waiting.length > 0 ? performance.now() + TURN_MS : undefined;
  if (waiting.length > 0) setImmediate(nextTurn);
}

export function inTurn<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    const run = (): void => {
      try {
        resolve(work());
      } catch (error) {
        reject(error);
      }
    };
    if (hasTime()) run();
    else waiting.push(run);
  });
}
