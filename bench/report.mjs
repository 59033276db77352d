// The results as text.
export const rounded = (value) => (typeof value === 'number' ? String(Number(value.toPrecision(3))) : value);
export const targetText = ({ bound, target }) => `${bound === 'at least' ? '≥' : '≤'} ${rounded(target)}`;

export function table(entries) {
  const lines = entries.map((entry) => [
    entry.title,
    rounded(entry.ratio ?? '-'),
    targetText(entry),
    { true: 'holds', false: 'MISSED', null: 'not measured' }[entry.holds],
    Object.entries(entry.figures)
      .map(([name, value]) => `${name} ${Number.isInteger(value) ? value : rounded(value)}`)
      .join(', '),
  ]);
  lines.unshift(['Work', 'Ratio', 'Target', 'Result', 'Figures']);
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  const padded = (cells) => cells.map((cell, column) => cell.padEnd(widths[column])).join('  ');
  return lines.map((cells) => padded(cells).trimEnd()).join('\n');
}
