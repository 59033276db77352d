/** A block comment, or `#` or `//` and the rest of its line. A URL's slashes begin none. */
export const COMMENT = /\/\*[\s\S]*?(?:\*\/|$)|(?:#|(?<!:)\/\/).*/g;

/** What a failed formula leaves in a cell, such as `#N/A` or `#REF!`, in any language. */
export const ERROR_CELL = /^#(N\/[AD]|NV|[¡¿]?[\p{Lu}\d/]+[!?])(?![^\s,;"'])/u;

/** A row that begins with a number or a tag, `#1 0x…` or `#defi,0x…`, or else one that was commented out. */
export const LABELLED_ROW = /^#(?!0x)(\d+"?[,;\t]|\d+[.:)]? +"?0x|[^\s#].*[,;\t]"?0x)/i;

/**
 * Blanks the comments and keeps the lines. A comment begins only where nothing but addresses precedes it on its line,
 * so a name such as `Pool #1` is none. Cells that only look like one, and an unclosed one, stay.
 */
export function withoutComments(text: string): string {
  let [end, afterText, inQuotes] = [0, false, false];
  return text.replace(COMMENT, (found: string, at: number) => {
    const lines = text.slice(end, at).split('\n');
    const before = lines.at(-1) as string;
    if (lines.length > 1) [afterText, inQuotes] = [false, false];
    afterText ||= before.replace(/0x\w+|[\s,;"'[\]]+/gi, '') !== '';
    inQuotes = inQuotes !== (before.split('"').length % 2 === 0);
    end = at + found.length;
    if (afterText || ERROR_CELL.test(found)) return found;
    if (found.startsWith('/*')) return found.endsWith('*/') ? found.replace(/[^\n]+/g, ' ') : found;
    if (LABELLED_ROW.test(found) && !/\S +$/.test(before.slice(-100))) return found;
    return inQuotes ? '"' : '';
  });
}
