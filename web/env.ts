export interface WasmSettings {
  /** `'fixed'` pins the fixed-SIMD build. Otherwise the best build that the engine runs is used. */
  simd?: boolean | 'fixed' | 'relaxed';
  /** The folder that holds quant8's wasm files, or `{ wasm }` with the URL of one of them. */
  wasmPaths?: string | URL | { wasm?: string | URL; mjs?: string | URL };
  /** The contents of one of quant8's wasm files. */
  wasmBinary?: ArrayBufferLike | Uint8Array;
  /** One of quant8's wasm files, compiled, for hosts that forbid compiling. */
  module?: WebAssembly.Module;
  /** Accepted as in onnxruntime-web. quant8 runs on one thread. */
  numThreads?: number;
}

export interface Env {
  /** Read once, by the first call that needs the wasm. */
  readonly wasm: WasmSettings;
}

export const env: Env = { wasm: {} };
