import type { LayerRef } from '../../catalog/manifest.js';

/** The most layers that a read of one account consults. */
export const MAX_LAYERS = 8;
/** The most layers that a checkpoint goes on naming, over all its accounts. */
export const MAX_NAMED_LAYERS = 32;
/** Deltas this small are never worth rewriting a base for. */
const SMALL_ROWS = 1024;

export const totalRows = (layers: readonly LayerRef[]): number => layers.reduce((sum, layer) => sum + layer.rows, 0);

/**
 * How many layers at the bottom of a stack stay as they are; the rest become one.
 * A layer is rewritten only once those above it have reached half its size, so a row is rewritten a logarithmic
 * number of times. Nothing from the first `spent` layer on stays.
 */
export function layersToKeep(stack: readonly LayerRef[], spent: ReadonlySet<string>): number {
  const base = stack[0];
  if (!base || totalRows(stack) - base.rows > base.rows / 2 + SMALL_ROWS) return 0;
  const firstSpent = stack.findIndex((layer) => spent.has(layer.id));
  if (firstSpent !== -1 && firstSpent < MAX_LAYERS) return firstSpent;
  return keptOf(stack, MAX_LAYERS);
}

function keptOf(stack: readonly LayerRef[], most: number): number {
  if (stack.length <= most) return stack.length;
  let keep = most - 1;
  while (keep > 0 && (stack[keep - 1] as LayerRef).rows <= 2 * totalRows(stack.slice(keep))) keep--;
  return keep;
}

/** The rows that the stacks use of each layer. */
export function rowsByLayer(stacks: readonly (readonly LayerRef[])[]): Map<string, number> {
  const used = new Map<string, number>();
  const count = ({ id, rows }: LayerRef) => used.set(id, (used.get(id) ?? 0) + rows);
  for (const stack of stacks) stack.forEach(count);
  return used;
}

/**
 * The layers to give up: those of which the stacks use less than half, where that wastes more than a few rows, and the
 * smallest, once the stacks name too many between them.
 */
export function spentLayers(stacks: readonly (readonly LayerRef[])[], layerRows: Record<string, number>): Set<string> {
  const bySize = Array.from(rowsByLayer(stacks), ([id, rows]) => ({ id, rows })).sort((a, b) => b.rows - a.rows);
  const keep = keptOf(bySize, MAX_NAMED_LAYERS);
  const spent = bySize.filter(({ id, rows }, at) => at >= keep || (layerRows[id] ?? 0) > 2 * rows + SMALL_ROWS);
  return new Set(spent.map(({ id }) => id));
}
