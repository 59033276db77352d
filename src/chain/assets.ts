import { fileURLToPath } from 'node:url';

/** The path of a file shipped in the package, such as `sql/schema.sql` or `dist/trie/kernel.wasm`. */
export function assetPath(name: string): string {
  return fileURLToPath(new URL(`../../${name}`, import.meta.url));
}
