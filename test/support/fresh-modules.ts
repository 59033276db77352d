import { vi } from 'vitest';

// Files share a process, which spares each the loading and warming up of the dependencies. Our own modules hold
// caches, gates and secrets, so every file gets them anew.
vi.resetModules();
