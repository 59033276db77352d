import { compileModule } from '../../disk/assets.js';
import { Mark } from '../engine/codes.js';
import { Body } from './body.js';
import { I32, I64, join, OP, section, text, unsigned, vector } from './encoding.js';
import { type CompileJob, IMPORTS, Plan, TYPE } from './plan.js';
import { Region } from './region.js';
import { FIRST_TOP } from './stack.js';
import { node } from './values.js';

export interface Compiled {
  /** It imports the runtime, and exports `enter(top, region)`. */
  module: object;
  /** For each place, the region that begins there: negative unless a jump may land there, and 0 for none. */
  entries: Int16Array;
  size: number;
}

/** Past this, the regions that are left only hand back to the interpreter. It bounds the time too. */
const MOST_BYTES = 2 * 2 ** 20;

const HEADER = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTION = { type: 1, import: 2, function: 3, table: 4, export: 7, element: 9, code: 10 };
const [FUNCTION, MEMORY, FUNCTION_REFERENCE] = [0x00, 0x02, 0x70];

const signature = (parameters: number[], results: number[]) =>
  join([[0x60], ...[parameters, results].map((types) => vector(types.map((type) => [type])))]);
/** In the order of `TYPE`. */
const SIGNATURES = [
  signature([I32], []),
  signature([I32], [I32]),
  signature([I64], [I32]),
  signature([I32, I32], [I32]),
];

/** Turns the paths of a contract that have been run into a WebAssembly module. */
export function compile(job: CompileJob): Compiled {
  const plan = new Plan(job);
  const enter = new Body(2);
  enter.emit(plan.callRegion, FIRST_TOP, node(I32, [OP.get, 1]));
  const bodies = [enter.finish()];
  const entries = new Int16Array(job.code.length);
  let size = 0;
  for (const [place, region] of plan.regions) {
    const fits = size < MOST_BYTES;
    const body = new Region(plan, place).compile(fits);
    if (fits) entries[place] = plan.has(place, Mark.Destination) ? region : -region;
    size += body.length;
    bodies.push(body);
  }

  const own = bodies.map((_, region) => unsigned(plan.functionOf(region)));
  const imported = (name: string, description: number[]) => join([text('runtime'), text(name), description]);
  const bytes = join([
    HEADER,
    section(SECTION.type, SIGNATURES),
    section(SECTION.import, [
      ...IMPORTS.map(([name, type]) => imported(name, [FUNCTION, type])),
      imported('memory', [MEMORY, 0, 0]),
    ]),
    section(
      SECTION.function,
      bodies.map((_, region) => [region === 0 ? TYPE.enter : TYPE.charged]),
    ),
    section(SECTION.table, [[FUNCTION_REFERENCE, 1, ...unsigned(own.length), ...unsigned(own.length)]]),
    section(SECTION.export, [join([text('enter'), [FUNCTION], unsigned(plan.functionOf(0))])]),
    section(SECTION.element, [join([[0, OP.const32, 0, OP.end], vector(own)])]),
    section(SECTION.code, bodies),
  ]);
  return { module: compileModule(bytes), entries, size: bytes.length };
}
