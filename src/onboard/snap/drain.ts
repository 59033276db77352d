/**
 * Runs the tasks that `take` gives, up to `width` at once, until it gives none and none runs: a task may make more.
 * After a failure it begins no other, waits for those that have begun, and throws the first.
 */
export async function drain<Task>(
  take: () => Task | undefined,
  run: (task: Task) => Promise<void>,
  width: number,
): Promise<void> {
  const running = new Set<Promise<unknown>>();
  const failures: unknown[] = [];
  for (;;) {
    const task = failures.length === 0 && running.size < width ? take() : undefined;
    if (task !== undefined) {
      const work: Promise<unknown> = run(task)
        .catch((error) => failures.push(error))
        .finally(() => running.delete(work));
      running.add(work);
    } else if (running.size > 0) await Promise.race(running);
    else break;
  }
  if (failures.length > 0) throw failures[0];
}
