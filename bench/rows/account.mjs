// The rows that are measured on the large account: which steps each needs, and its ratios.
import { CLI_MEGABYTES, ENGINE_MEGABYTES } from '../targets.mjs';
import { measureLifecycle } from './lifecycle.mjs';
import { pageRatios } from './page.mjs';
import { rootRatios } from './root.mjs';

const EVERY_COMMAND = ['checkpoint', 'continuation', 'export'];
/** The commands whose work is the whole account. */
const GROWING = ['checkpoint', 'export', 'verify', 'import'];

const against = (figures, name, base) => ({
  ratio: figures[name] / figures[base],
  [name]: figures[name],
  ...(Number.isNaN(figures[base]) ? { needs: 'Go' } : { [base]: figures[base] }),
});

/** The engine's peak covers ingestion too. */
function memoryRatios({ engine_mb, ...figures }, suffix = '') {
  const commands = Object.fromEntries(Object.entries(figures).filter(([name]) => name.endsWith('_mb')));
  return {
    [`cli-memory${suffix}`]: { ratio: Math.max(...Object.values(commands)) / CLI_MEGABYTES, ...commands },
    [`engine-memory${suffix}`]: { ratio: engine_mb / ENGINE_MEGABYTES, engine_mb },
  };
}

/** The ratio is that of the command that grows most. */
async function growthRatios(full, plan) {
  const tenth = await measureLifecycle({ ...plan, size: plan.size / 10, steps: new Set(EVERY_COMMAND) });
  const growth = Object.fromEntries(GROWING.map((name) => [name, full[`${name}_s`] / tenth[`${name}_s`]]));
  return {
    growth: { ratio: Math.max(...Object.values(growth)), ...growth, tenth_checkpoint_s: tenth.checkpoint_s },
    ...memoryRatios(tenth, '-tenth'),
  };
}

const ROWS = {
  root: { steps: ['stacktrie', 'root'], ratios: rootRatios },
  checkpoint: {
    steps: ['stacktrie', 'checkpoint'],
    ratios: (figures) => ({ checkpoint: against(figures, 'checkpoint_s', 'stacktrie_s') }),
  },
  continuation: {
    steps: ['stacktrie', 'checkpoint', 'continuation'],
    ratios: (figures) => ({
      'continuation-small': against(figures, 'small_s', 'checkpoint_s'),
      'continuation-large': against(figures, 'large_s', 'stacktrie_s'),
    }),
  },
  export: {
    steps: ['stacktrie', 'checkpoint', 'export'],
    ratios: (figures) => ({
      export: against(figures, 'export_s', 'stacktrie_s'),
      'verify-export': against(figures, 'verify_s', 'checkpoint_s'),
      'import-export': against(figures, 'import_s', 'stacktrie_s'),
      'export-size': against(figures, 'export_bytes', 'slots'),
    }),
  },
  page: { steps: ['checkpoint', 'page'], ratios: pageRatios },
  memory: { steps: EVERY_COMMAND, ratios: (figures) => memoryRatios(figures) },
  growth: { steps: EVERY_COMMAND, ratios: growthRatios },
};

export async function measureAccount(plan) {
  const rows = [...plan.rows].flatMap((name) => ROWS[name] ?? []);
  if (rows.length === 0) return {};
  const figures = await measureLifecycle({ ...plan, steps: new Set(rows.flatMap(({ steps }) => steps)) });
  const measured = {};
  for (const { ratios } of rows) Object.assign(measured, await ratios(figures, plan));
  return measured;
}
