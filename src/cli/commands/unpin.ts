import { unpin } from '../../catalog/pin.js';
import { action } from '../action.js';

export const define = action({
  flags: (command) => command.argument('<pin>', 'a pin id'),
  example: 'unpin 5f0c4e0b9d7a4c21a3e8b6d2f1907c55',
  run: async ({ args: [id = ''], checkpoints }) => ({ ...(await unpin(await checkpoints(), id)), released: true }),
});
