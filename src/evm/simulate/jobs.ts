import { createAccessList } from './access-list.js';
import { traceCalls } from './call-tracer.js';
import { estimateGas } from './estimate-gas.js';
import { tracePrestate } from './prestate-tracer.js';
import { simulateBlocks } from './simulate-blocks.js';

export const SIMULATIONS = { estimateGas, createAccessList, traceCalls, tracePrestate, simulateBlocks };
