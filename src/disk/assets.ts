import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** The path of a file shipped in the package, such as `sql/schema.sql` or `dist/trie/kernel.wasm`. */
export function assetPath(name: string): string {
  return fileURLToPath(new URL(`../../${name}`, import.meta.url));
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(assetPath('package.json'), 'utf8')) as { version: string }).version;
}
