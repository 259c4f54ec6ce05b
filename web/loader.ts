// Picks one of the two wasm builds, and loads it on first use.
import { env } from './env.js';
import { messageOf, Quant8Error, quote } from './errors.js';
import type { Native } from './native.js';
import { open, requireOk, viewBytes } from './source.js';
import createNative from './wasm/glue.js';

// (module (func (result v128) (i32x4.relaxed_dot_i8x16_i7x16_add_s zeros zeros zeros)))
// biome-ignore format: one section to a line
const relaxedSimdModule = Uint8Array.of(
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 5, 1, 96, 0, 1, 123,
  3, 2, 1, 0,
  10, 19, 1, 17, 0, 65, 0, 253, 15, 65, 0, 253, 15, 65, 0, 253, 15, 253, 147, 2, 11,
);

function wasmLocation(): string | URL {
  const { simd, wasmPaths } = env.wasm;
  const isRelaxed = simd !== 'fixed' && WebAssembly.validate(relaxedSimdModule);
  if (typeof wasmPaths === 'string' || wasmPaths instanceof URL) {
    return `${String(wasmPaths).replace(/[^/]$/, '$&/')}quant8-${isRelaxed ? 'relaxed' : 'fixed'}.wasm`;
  }
  if (wasmPaths?.wasm) return wasmPaths.wasm;
  // Bundlers copy the files that are named in exactly this form.
  return isRelaxed
    ? new URL('./wasm/quant8-relaxed.wasm', import.meta.url)
    : new URL('./wasm/quant8-fixed.wasm', import.meta.url);
}

async function compile(location: string | URL): Promise<WebAssembly.Module> {
  const source = await open(location);
  return 'ok' in source ? WebAssembly.compileStreaming(requireOk(source)) : WebAssembly.compile(source);
}

function instantiate(module: WebAssembly.Module): Promise<Native> {
  return new Promise((resolve, reject) => {
    createNative({
      instantiateWasm: (imports, done) => void WebAssembly.instantiate(module, imports).then(done).catch(reject),
    }).then(resolve, reject);
  });
}

async function load(): Promise<Native> {
  const { module, wasmBinary } = env.wasm;
  let tried = module ? 'env.wasm.module' : 'env.wasm.wasmBinary';
  try {
    if (module) return await instantiate(module);
    if (wasmBinary) return await instantiate(await WebAssembly.compile(viewBytes(wasmBinary).slice()));
    const location = wasmLocation();
    tried = quote(String(location));
    return await instantiate(await compile(location));
  } catch (cause) {
    throw new Quant8Error(
      'LOAD_FAILED',
      `can't load WebAssembly from ${tried}: ${messageOf(cause)}. It must be quant8-fixed.wasm or ` +
        "quant8-relaxed.wasm from this package's dist/wasm, not a file of onnxruntime-web, and a " +
        'server must send it as application/wasm. Point env.wasm.wasmPaths at that folder, or unset it',
      { cause },
    );
  }
}

let loading: Promise<Native> | undefined;

export function loadNative(): Promise<Native> {
  // A failure isn't kept, so that a call after `env` is corrected works.
  loading ??= load().catch((error: unknown) => {
    loading = undefined;
    throw error;
  });
  return loading;
}

export interface EngineInfo {
  /** `'relaxed'` where the engine has an exact 8-bit dot product. */
  kernel: 'relaxed' | 'simd';
  threads: number;
  /** The size of the WebAssembly memory, which never shrinks. */
  heapBytes: number;
  /** How much of it is allocated. */
  usedBytes: number;
}

/** Says which kernels run here, and how much memory they hold. */
export async function engine(): Promise<EngineInfo> {
  const native = await loadNative();
  return { kernel: native.kernelName(), threads: 1, heapBytes: native.heapBytes(), usedBytes: native.usedBytes() };
}
