import { isDeepStrictEqual } from 'node:util';
import { type Command, Option } from 'commander';
import { InputError } from '../../chain/errors.js';

/** A flag that may be repeated. Its value is the list of what was given. */
export class ListOption extends Option {
  constructor(flags: string, description: string) {
    super(flags, `${description}; may be repeated`);
    this.argParser((item, items: string[] = []) => [...items, item]);
  }
}

/** Makes the command refuse two values for any other flag, of which commander would keep only the last. */
export function refuseRepeats(command: Command): Command {
  for (const option of command.options) {
    if (option instanceof ListOption) continue;
    let first: unknown;
    command.on(`option:${option.name()}`, () => {
      const value = command.getOptionValue(option.attributeName());
      first ??= value;
      if (isDeepStrictEqual(value, first)) return;
      // The values are not shown, since they may hold keys.
      throw new InputError('repeated_flag', `${option.long} takes one value, but was given two. Keep one.`);
    });
  }
  return command;
}
