import { createRequire } from 'node:module';

/** solc's standard JSON output for one source, with these outputs of each contract and the source's syntax tree. */
export function compileSolidity(file, content, outputs) {
  const settings = { evmVersion: 'cancun', outputSelection: { [file]: { '*': outputs, '': ['ast'] } } };
  const input = JSON.stringify({ language: 'Solidity', sources: { [file]: { content } }, settings });
  const output = JSON.parse(createRequire(import.meta.url)('solc').compile(input));
  if (output.errors?.some(({ severity }) => severity === 'error'))
    throw new Error(`${file} does not compile: ${JSON.stringify(output.errors)}`);
  return output;
}
