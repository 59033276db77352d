export interface Step {
  task: string;
  unit: string;
  done: number;
  total?: number;
  detail?: string;
  secondsLeft?: number;
}

/** Where long work reports what it is doing. The CLI draws it; the library stays silent unless given one. */
export interface Progress {
  /** The position of a task. A new `task` ends the one before. */
  step(update: Step): void;
  /** Something that the user should read once. */
  note(message: string): void;
  /** Why the work is held up now. It is called again and again while that lasts. */
  blocked?(cause: string): void;
}

export const SILENT: Progress = { step() {}, note() {} };
