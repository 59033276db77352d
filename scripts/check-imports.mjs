// Checks that each folder of src/ and sql/ keeps to the folders and tables that are its to use. Run it in the project's root.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';

/** What each folder may import. A folder names only those below it, so there is no cycle. `index` is src/index.ts. */
const IMPORTS = {
  cli: 'library migrate sync onboard serve export layout checkpoint runner catalog evm state events sources proofs store net disk chain',
  index: 'library sync export checkpoint runner catalog evm state events sources proofs store chain',
  library: 'migrate sync serve export checkpoint runner catalog evm state events sources proofs store net chain',
  migrate: 'checkpoint catalog proofs store trie chain',
  sync: 'onboard checkpoint runner catalog evm state events sources proofs store net mapper trie disk chain',
  onboard: 'checkpoint runner catalog state sources proofs store net mapper trie disk chain',
  serve: 'checkpoint runner catalog evm state store net disk chain',
  export: 'checkpoint catalog state proofs store net trie disk chain',
  layout: 'evm state proofs trie disk chain',
  checkpoint: 'runner catalog state events proofs store trie disk chain',
  runner: 'catalog sources store net mapper disk chain',
  catalog: 'state proofs store chain',
  evm: 'state proofs trie disk chain',
  state: 'proofs net trie chain',
  events: 'sources store net trie chain',
  sources: 'net mapper disk chain',
  proofs: 'net trie disk chain',
  store: 'disk chain',
  net: 'chain',
  mapper: 'disk chain',
  trie: 'disk chain',
  disk: 'chain',
  chain: '',
};

/** The folder that owns each table and view. sql/schema, which is the store's, defines them all, and a migration may change any. */
const OWNERS = {
  checkpoints: 'catalog',
  live_checkpoints: 'catalog',
  orphans: 'catalog',
  packs: 'catalog',
  pins: 'catalog',
  prune_marks: 'catalog',
  state_blocks: 'runner',
  layers: 'checkpoint',
  subtrees: 'checkpoint',
  checkpoint_storage: 'checkpoint',
  logs: 'events',
  log_blocks: 'events',
  meta: 'store',
};

/** The files of other folders that may read a table, though not change it. */
const READERS = {
  state_blocks: [
    'sql/checkpoint/cut-interval.sql',
    'sql/checkpoint/read-changes.sql',
    'sql/checkpoint/last-observations.sql',
    'src/checkpoint/build/fold.ts',
    // The example in its help.
    'src/cli/commands/sql.ts',
  ],
};

/** The relative path after `from`, `import`, `import(` or `require(`, which covers types and re-exports too. */
const IMPORT = /\b(?:from|import|require)\s*\(?\s*(?:\/\*.*?\*\/\s*)?['"`](\.\.?\/[^'"`]*)/g;
/** A name where SQL has a table, with or without its database, or where `dropPartitions` or `deleteRows` takes one. */
const TABLE =
  /\b((?:DELETE\s+)?FROM|JOIN|INTO|TABLE|VIEW|EXISTS|UPDATE|(?:dropPartitions|deleteRows)\([^,]*,)\s+(?:\S+\.)?['"`]?(\w+)/g;
const DEFINITION = /\bCREATE (?:TABLE|VIEW) (?:IF NOT EXISTS )?(\w+)/g;
const STATEMENT = /\bstatement\(\s*['"`](\w+)\//g;
const CHECKED = /\.([cm]?[jt]s|sql)$/;

const folderOf = (path) => path.split(sep)[1].replace(CHECKED, '');
const sqlOwner = (folder) => (folder === 'schema' ? 'store' : folder);

function importProblem(file, specifier) {
  const path = relative('.', join(dirname(file), specifier));
  const [own, target] = [folderOf(file), path.startsWith(`src${sep}`) && folderOf(path)];
  return (
    target && target !== own && !IMPORTS[own].split(' ').includes(target) && `${own} may not import from ${target}`
  );
}

function tableProblem(file, verb, table) {
  const [own, owner] = [folderOf(file), OWNERS[table]];
  if (!Object.hasOwn(OWNERS, table) || own === owner || own === 'schema' || own === 'migrate') return false;
  if (!READERS[table]?.includes(file)) return `${own} may not name ${table}: ask ${owner}, which owns it`;
  return verb !== 'FROM' && verb !== 'JOIN' && `${own} may only read ${table}: ask ${owner}, which owns it`;
}

function problemsOf(file) {
  const own = folderOf(file);
  if (!(sqlOwner(own) in IMPORTS)) return [`${file}: ${own} has no place in scripts/check-imports.mjs`];
  const text = readFileSync(file, 'utf8');
  // Such a statement is about the user's own server, which has none of these tables.
  if (text.startsWith('-- PostgreSQL.')) return [];
  const check = (pattern, problemOf) =>
    [...text.matchAll(pattern)].flatMap((match) => {
      const problem = problemOf(...match.slice(1));
      return problem ? [`${file}:${text.slice(0, match.index).split('\n').length}: ${problem}`] : [];
    });
  return [
    ...check(IMPORT, (specifier) => importProblem(file, specifier)),
    ...check(TABLE, (verb, table) => tableProblem(file, verb, table)),
    ...check(
      DEFINITION,
      (table) => !OWNERS[table] && own !== 'migrate' && `${table} has no owner in scripts/check-imports.mjs`,
    ),
    ...check(STATEMENT, (folder) => sqlOwner(folder) !== own && `${own} may not load a statement of sql/${folder}`),
  ];
}

const folders = Object.keys(IMPORTS);
const upward = folders.flatMap((folder, at) =>
  IMPORTS[folder]
    .split(' ')
    .filter((target) => target && folders.indexOf(target) <= at)
    .map((target) => `scripts/check-imports.mjs: ${folder} lists ${target}, which is not a folder below it`),
);
const files = ['src', 'sql']
  .filter((root) => existsSync(root))
  .flatMap((root) => readdirSync(root, { recursive: true }).map((file) => join(root, file)))
  .filter((file) => CHECKED.test(file));
const problems = [...upward, ...files.sort().flatMap(problemsOf)];
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
