import { Argument } from 'commander';
import { InputError } from '../../chain/errors.js';
import { engineStatus, startEngine, stopEngine } from '../../store/engine/engine.js';
import { adoptDatabase } from '../../store/owner.js';
import { resolveSettings } from '../../store/settings.js';
import { action } from '../action.js';

const ACTION_HELP = 'start, stop or inspect the engine; adopt makes this EVM_STATE_HOME the owner of --database';

export const define = action({
  flags: (command) =>
    command.addArgument(new Argument('<action>', ACTION_HELP).choices(['start', 'stop', 'status', 'adopt'])),
  example: 'db status',
  async run({ args: [verb], store }) {
    if (verb === 'adopt') return adoptDatabase(await store());
    const { home, server } = resolveSettings();
    if (server && verb === 'start') {
      throw new InputError(
        'not_embedded',
        'CH_HTTP_URL names a server, so the embedded engine is not used. Unset it first.',
      );
    }
    if (verb === 'stop') await stopEngine(home);
    return { home, in_use: !server, ...(await (verb === 'start' ? startEngine(home) : engineStatus(home))) };
  },
});
