import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/fresh-modules.ts'],
    isolate: false,
    unstubEnvs: true,
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // One more than two cores, since many tests spend their time waiting for a node or a timer.
    maxWorkers: 3,
  },
});
