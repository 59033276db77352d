import { type Command, Option } from 'commander';
import { parseHash } from '../../chain/hex.js';

export const noExtrasOption = (): Option =>
  new Option(
    '--no-extras',
    'leave out what forks and clients also read: fixed accounts, earlier headers and transactions',
  );

export const trustProviderOption = (): Option =>
  new Option('--trust-provider', "go on with one provider's word after two, a hash or votes have vouched");

export const trustedHashOption = (): Option =>
  new Option('--trusted-hash <hash>', "verify BSC's finality votes, from this recent block on").argParser(parseHash);

export const expectedHashOption = (): Option =>
  new Option('--expected-hash <hash>', 'the block hash, from a source that you trust').argParser(parseHash);

export const addExportFlags = (command: Command): Command =>
  command
    .argument('<dir>', 'a portable export')
    .addOption(expectedHashOption())
    .option('--expected-checksum <hash>', 'the state checksum, which also fixes the list of accounts', parseHash);
