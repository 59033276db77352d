import { readStatus, type Status } from '../../checkpoint/read/status.js';
import { action } from '../action.js';
import { checkpointRow } from '../brief.js';

export const define = action<object, Status>({
  example: 'status',
  run: async ({ store, checkpoints }) => readStatus(await store(), await checkpoints()),
  brief: (status) => ({ ...status, latest: status.latest && checkpointRow(status.latest) }),
});
