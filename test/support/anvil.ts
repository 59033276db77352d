export { callNode, callNodeMany, mineBlock, startAnvil } from '../../scripts/demo/chain.mjs';
