import { measureCapacity } from '../../store/capacity.js';
import { action } from '../action.js';

export const define = action({
  example: 'capacity-report --budget-bytes 50GB',
  run: async ({ store }) => measureCapacity(await store()),
});
