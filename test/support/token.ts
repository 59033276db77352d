export { deployToken, sendTransfers } from '../../scripts/demo/chain.mjs';
