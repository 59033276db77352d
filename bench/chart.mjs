// The results as an SVG chart. Each bar is a ratio's margin over its target, so longer is better in every row.
import { rounded, targetText } from './report.mjs';

const [WIDTH, TOP, ROW] = [920, 78, 24];
/** The bars share a logarithmic axis, from a quarter of the target's margin to eight times it. */
const [LEFT, DOUBLING, LEAST, MOST] = [400, 76, 1 / 4, 8];
const xOf = (margin) => Math.round(LEFT + DOUBLING * Math.log2(Math.min(Math.max(margin, LEAST), MOST) / LEAST));

const text = (x, y, content, attributes = '') =>
  `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;

function bar(entry, index) {
  const { title, ratio, target, bound, holds } = entry;
  const y = TOP + index * ROW;
  const label = text(LEFT - 12, y + 16, title, 'text-anchor="end"');
  if (holds === null) return label + text(xOf(1) + 8, y + 16, 'not measured', 'fill="#59636e"');
  const end = xOf(bound === 'at least' ? ratio / target : target / ratio);
  const [x, width] = [Math.min(end, xOf(1)), Math.max(Math.abs(end - xOf(1)), 2)];
  const shape = `<rect x="${x}" y="${y + 4}" width="${width}" height="16" fill="${holds ? '#0969da' : '#d1242f'}"/>`;
  return label + shape + text(x + width + 8, y + 16, `${rounded(ratio)} (${targetText(entry)})`);
}

export function chart(entries, caption) {
  const bottom = TOP + entries.length * ROW;
  const gridLine = (margin) =>
    `<path d="M${xOf(margin)} ${TOP}V${bottom}" stroke="${margin === 1 ? '#1f2328' : '#e6eaef'}"/>` +
    text(xOf(margin), TOP - 8, margin === 1 ? 'target' : `${margin}×`, 'text-anchor="middle"');
  return `${[
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 16}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<title>Benchmark ratios against their targets</title>',
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(16, 24, 'Margin over each target: right of the line holds, left of it misses', 'font-weight="bold"'),
    text(16, 44, caption, 'fill="#59636e"'),
    ...[0.25, 0.5, 1, 2, 4, 8].map(gridLine),
    ...entries.map(bar),
    '</svg>',
  ].join('\n')}\n`;
}
