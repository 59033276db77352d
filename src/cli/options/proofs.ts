import { Option } from 'commander';

export const noExtrasOption = (): Option =>
  new Option('--no-extras', 'leave out what fork clients also read: precompiles, dev accounts and system contracts');

export const trustProviderOption = (): Option =>
  new Option('--trust-provider', "go on with one provider's word after a checkpoint that two confirmed");
