import { listPins } from '../../catalog/pin.js';
import { action } from '../action.js';

export const define = action({
  example: 'pins',
  run: async ({ checkpoints }) => ({ pins: await listPins(await checkpoints()) }),
});
