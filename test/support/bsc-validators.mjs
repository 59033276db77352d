// A devnet of BSC's client with a node for each of several validators.
import { prepareValidator, startNode } from './bsc.mjs';
import { bscGenesis, compileWith, entriesOf, epochPart, extraDataOf, VALIDATOR_SET } from './bsc-genesis.mjs';
import { word } from './hex.mjs';

/**
 * Starts chain 56 with the validators `first`. Block 200 names those of `second`. Each is `{ members, turnLength }`, where
 * members are numbers from 0 on. It gives an archive node of the chain, whose `close` ends them all.
 */
export async function startBscValidators(first, second) {
  const count = Math.max(...first.members, ...second.members) + 1;
  const validators = await Promise.all(Array.from({ length: count }, (_, at) => prepareValidator(word(0x5ea1 + at))));
  const [before, after] = [first, second].map(({ members }) => members.map((at) => validators[at]));
  const deployed = await compileWith(
    'BscRotation.sol',
    `bytes constant ENTRIES = hex"${entriesOf(after).join('')}"; uint256 constant TURN_LENGTH = ${second.turnLength};`,
  );
  const [{ address: validator, voteKey }] = before;
  const alloc = { [VALIDATOR_SET]: deployed('ValidatorSet') };
  const genesis = {
    ...(await bscGenesis({ chainId: 56, validator, voteKey, alloc, config: {} })),
    extraData: extraDataOf(epochPart(before, first.turnLength)),
  };
  const nodes = [];
  const close = () => Promise.all(nodes.map((node) => node.close()));
  try {
    for (const { directory, flags } of validators)
      nodes.push(await startNode(directory, genesis, { args: flags, peers: nodes.map(({ enode }) => enode) }));
  } catch (error) {
    await close();
    throw error;
  }
  return { ...nodes.at(-1), validators, close };
}
