/** What the library has opened. Close it, or declare it with `await using`. */
export interface Closable extends AsyncDisposable {
  close(): Promise<void>;
}

export const closable = (close: () => Promise<void>): Closable => ({ close, [Symbol.asyncDispose]: close });

/** For the `catch` of a step that follows an opening. */
export const closeAndThrow = (close: () => Promise<void>) => (error: unknown) =>
  close().then(() => Promise.reject(error));
