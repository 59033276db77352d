import type { LayerRef } from '../../catalog/manifest.js';

/** The most layers that a read of one account consults. */
export const MAX_LAYERS = 8;
/** Deltas this small are never worth rewriting a base for. */
const SMALL_ROWS = 1024;

export const totalRows = (layers: readonly LayerRef[]): number => layers.reduce((sum, layer) => sum + layer.rows, 0);

/**
 * How many layers at the bottom of a stack stay as they are; the rest become one.
 * A layer is rewritten only once those above it have reached half its size, so a row is rewritten a logarithmic
 * number of times. `mostlyDead` layers are given up, so that a few live rows do not hold a large layer on disk.
 */
export function layersToKeep(stack: readonly LayerRef[], mostlyDead: ReadonlySet<string>): number {
  const [base, ...deltas] = stack;
  if (!base || totalRows(deltas) > base.rows / 2 + SMALL_ROWS) return 0;
  const firstDead = stack.findIndex((layer) => mostlyDead.has(layer.id));
  if (firstDead !== -1 && firstDead < MAX_LAYERS) return firstDead;
  if (stack.length <= MAX_LAYERS) return stack.length;
  let keep = MAX_LAYERS - 1;
  while (keep > 0 && (stack[keep - 1] as LayerRef).rows <= 2 * totalRows(stack.slice(keep))) keep--;
  return keep;
}

/** The layers of which the stacks use less than half, where that wastes more than a few rows. */
export function mostlyDeadLayers(
  stacks: readonly (readonly LayerRef[])[],
  layerRows: Record<string, number>,
): Set<string> {
  const used = new Map<string, number>();
  for (const { id, rows } of stacks.flat()) used.set(id, (used.get(id) ?? 0) + rows);
  return new Set([...used].filter(([id, rows]) => (layerRows[id] ?? 0) > 2 * rows + SMALL_ROWS).map(([id]) => id));
}
