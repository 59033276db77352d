import type { Checkpoint } from '../catalog/manifest.js';
import type { Choice } from '../onboard/choose-method.js';
import type { Store } from '../store/store.js';
import { withChainSync } from './chain-sync.js';
import type { SyncOptions } from './options.js';

export interface Synced {
  checkpoint: Checkpoint;
  /** How each new account was onboarded, and why. */
  onboarded: Choice[];
}

/** From addresses to a proven checkpoint at the newest final block. Called again, it resumes or advances. */
export function sync(store: Store, options: SyncOptions): Promise<Synced> {
  return withChainSync(store, options, false, async (chainSync) => {
    const onboarding = chainSync.onboarding(chainSync.wanted);
    try {
      for (;;) {
        await onboarding?.prepare();
        const checkpoint = await chainSync.publishNext(onboarding).catch((error) => {
          if (!onboarding) throw error;
          onboarding.giveUpOn(error);
        });
        if (!checkpoint) continue;
        await chainSync.tidy(onboarding, chainSync.memory.record.job?.state !== 'running');
        return { checkpoint, onboarded: onboarding?.choices ?? [] };
      }
    } finally {
      await onboarding?.close(false);
    }
  });
}
