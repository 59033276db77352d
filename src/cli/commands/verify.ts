import { verifyCheckpoint } from '../../checkpoint/read/verify.js';
import { action, ID_HELP } from '../action.js';

export const define = action({
  flags: (command) => command.argument('<id>', ID_HELP),
  example: 'verify latest',
  isBulk: true,
  run: async ({ args: [id = ''], checkpoints, progress }) => verifyCheckpoint(await checkpoints(), id, progress),
});
