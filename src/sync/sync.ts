import type { Checkpoint } from '../catalog/manifest.js';
import type { Choice } from '../onboard/choose-method.js';
import type { Store } from '../store/store.js';
import type { SyncOptions } from './options.js';
import { withChainSync } from './with-chain-sync.js';

export interface Synced {
  checkpoint: Checkpoint;
  /** How each new account was onboarded, and why. */
  onboarded: Choice[];
}

/** From addresses, or what the database tracks, to a proven checkpoint at the newest final block. Called again, it resumes or advances. */
export function sync(store: Store, options: SyncOptions): Promise<Synced> {
  return withChainSync(store, options, 'once', async (chainSync) => {
    chainSync.roster.assertTracksSomething(store.database);
    const onboarding = chainSync.onboarding(chainSync.roster.wanted);
    try {
      for (;;) {
        await onboarding?.prepare();
        const { checkpoint } = (await chainSync.publishOrGiveUp(onboarding ? [onboarding] : [])) ?? {};
        if (!checkpoint) continue;
        await chainSync.tidy(onboarding, chainSync.memory.record.job?.state !== 'running');
        await chainSync.logs?.finish();
        return { checkpoint, onboarded: onboarding?.choices ?? [] };
      }
    } finally {
      await onboarding?.close(false);
    }
  });
}
