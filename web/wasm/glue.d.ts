import type { Native } from '../native.js';

/** Emscripten's JavaScript, which the build writes. It is the same for both wasm files. */
export default function createNative(options: {
  instantiateWasm(imports: WebAssembly.Imports, done: (instance: WebAssembly.Instance) => void): void;
}): Promise<Native>;
