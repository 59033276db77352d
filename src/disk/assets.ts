import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** The path of a file shipped in the package, such as `sql/schema.sql` or `dist/trie/kernel.wasm`. */
export function assetPath(name: string): string {
  return fileURLToPath(new URL(`../../${name}`, import.meta.url));
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(assetPath('package.json'), 'utf8')) as { version: string }).version;
}

// Node's types leave this global out.
declare const WebAssembly: {
  Module: new (code: Uint8Array) => object;
  Instance: new (module: object, imports?: object) => { exports: object };
};

/** Takes WebAssembly code, or the name of a shipped file. */
export function compileModule(code: Uint8Array | string): object {
  return new WebAssembly.Module(typeof code === 'string' ? readFileSync(assetPath(code)) : code);
}

export function instantiate<Exports>(module: object, imports?: object): Exports {
  return new WebAssembly.Instance(module, imports).exports as Exports;
}

/** The exports of code that needs only one instance. */
export function startWasm<Exports>(code: Uint8Array | string, imports?: object): Exports {
  return instantiate(compileModule(code), imports);
}
