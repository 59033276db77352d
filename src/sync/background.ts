/** Work that runs beside a follower's publications. Its failure is thrown only to whoever awaits `done`. */
export class Background {
  isSettled = false;

  constructor(readonly done: Promise<void>) {
    const settle = (): void => {
      this.isSettled = true;
    };
    done.then(settle, settle);
  }
}
