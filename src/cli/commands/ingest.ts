import { ingest } from '../../runner/ingest.js';
import { action } from '../action.js';
import { addRunFlags, ingestOptions, type RunFlags } from '../options/run.js';

export const define = action<RunFlags>({
  flags: addRunFlags,
  example: 'ingest --accounts @accounts.txt --start-block 120140091 --stop-block 120140123',
  run: async (context) => ingest(await context.store(), await ingestOptions(context)),
});
