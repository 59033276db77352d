import { pinCheckpoint } from '../../checkpoint/read/hold.js';
import { action, ID_HELP } from '../action.js';

export const define = action<{ purpose?: string }>({
  flags: (command) => command.argument('<id>', ID_HELP).option('--purpose <text>', 'a note that `pins` shows'),
  example: 'pin latest --purpose "nightly simulation"',
  run: async ({ args: [id = ''], options, checkpoints }) => pinCheckpoint(await checkpoints(), id, options.purpose),
});
