/** Publishes a checkpoint of the accounts at geth's finalized `block`, by a replay from block 1. */
export async function checkpointByReplay(space, geth, accounts, block) {
  const common = ['--accounts', accounts.join(), '--rpc', geth.url];
  const range = ['--start-block', 1, '--stop-block', block + 1];
  await Promise.all([
    space.ok('capture-proofs', ...common, '--output', 'proofs.json'),
    space.ok('ingest', ...common, ...geth.chainArgs, '--source', 'rpc', ...range),
  ]);
  await space.ok('checkpoint', '--proofs', 'proofs.json');
}
