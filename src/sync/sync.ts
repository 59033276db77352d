import type { Checkpoint } from '../checkpoint/manifest.js';
import type { Store } from '../store/store.js';
import type { Choice } from './choose-method.js';
import type { SyncOptions } from './options.js';
import { withSession } from './session.js';

export interface Synced {
  checkpoint: Checkpoint;
  /** How each new account was onboarded, and why. */
  onboarded: Choice[];
}

/** From addresses to a proven checkpoint at the newest final block. Called again, it resumes or advances. */
export function sync(store: Store, options: SyncOptions): Promise<Synced> {
  return withSession(store, options, false, async (session) => {
    const onboarding = session.onboarding(session.wanted);
    try {
      for (;;) {
        await onboarding?.prepare();
        const checkpoint = await session.publishNext(onboarding).catch((error) => {
          if (!onboarding) throw error;
          onboarding.giveUpOn(error);
        });
        if (!checkpoint) continue;
        await session.tidy(onboarding, session.memory.record.job?.state !== 'running');
        return { checkpoint, onboarded: onboarding?.choices ?? [] };
      }
    } finally {
      await onboarding?.close(false);
    }
  });
}
