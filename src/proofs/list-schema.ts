import * as z from 'zod';

/**
 * A list that is read only up to its first bad item. `z.array` describes every bad item before it looks at the length,
 * which takes a thousand times the memory of the input.
 */
export function listOf<Item>(item: z.ZodType<Item>, max = Number.MAX_SAFE_INTEGER, min = 0): z.ZodType<Item[]> {
  return z
    .array(z.unknown())
    .min(min)
    .max(max)
    .transform((values, context) => {
      const items: Item[] = [];
      for (const value of values) {
        const result = item.safeParse(value);
        if (!result.success) {
          const [{ message, path }] = result.error.issues as [z.core.$ZodIssue];
          context.addIssue({ code: 'custom', message, path: [items.length, ...path] });
          return z.NEVER;
        }
        items.push(result.data);
      }
      return items;
    });
}
