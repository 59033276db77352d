/** What `answer` gives, if it does so within `ms`. It must not reject. */
export function withinGrace<T>(answer: Promise<T>, ms: number): Promise<T | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void answer.then(resolve).then(() => clearTimeout(timer));
  });
}
