import { codeOf } from '../chain/errors.js';

/** Signal 0 only asks whether the process exists, and whether it is this user's. */
function probe(pid: number): 'own' | 'foreign' | 'gone' {
  try {
    process.kill(pid, 0);
    return 'own';
  } catch (error) {
    return codeOf(error) === 'EPERM' ? 'foreign' : 'gone';
  }
}

export const isRunning = (pid: number): boolean => probe(pid) !== 'gone';

/** For an id in a private folder, where another user's process can only have reused it. */
export const isRunningAsUser = (pid: number): boolean => probe(pid) === 'own';
