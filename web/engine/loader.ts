// Compiles and starts the engine on first use, with threads where the host allows them.

import { messageOf, Quant8Error } from '../base/errors.js';
import createNative from '../wasm/glue.js';
import type { Native } from './native.js';
import { compileShared } from './shared-module.js';
import { startThreads, threadsSettled, threadsToUse } from './threads.js';
import { findWasm, loadFailure } from './wasm-source.js';

/** What the engine starts from, here or in the proxy's worker. */
export interface Wasm {
  /** Threads need the bytes, since whether they can be had decides what is compiled. */
  code: WebAssembly.Module | Uint8Array<ArrayBuffer>;
  origin: string;
  threads: number;
}

const ourFiles = "quant8-fixed.wasm or quant8-relaxed.wasm from this release's dist/wasm";

/** Engines refuse a memory with a RangeError, or in their own words. */
const isOutOfMemory = (cause: unknown) => cause instanceof RangeError || /out of memory/i.test(messageOf(cause));

function explain(cause: unknown, origin: string): Quant8Error {
  if (cause instanceof Quant8Error) return cause;
  const problem = messageOf(cause);
  if (isOutOfMemory(cause)) {
    const message =
      `the host refused the WebAssembly memory: ${problem}. Engines reserve up to 10 GB of address space for one, ` +
      'however little is used. Lift any cap such as ulimit -v, or run Node.js with --disable-wasm-trap-handler';
    return new Quant8Error('OUT_OF_MEMORY', message, { cause });
  }
  if (/unsafe-eval|CSP|disallowed by embedder/i.test(problem)) {
    const fix = "Add 'wasm-unsafe-eval' to the script-src of the Content-Security-Policy, or set env.wasm.module";
    return loadFailure(origin, problem, fix, cause);
  }
  const needs =
    cause instanceof WebAssembly.CompileError ? ', and the engine needs WebAssembly SIMD and exceptions' : '';
  return loadFailure(origin, problem, `It must be the whole of ${ourFiles}${needs}`, cause);
}

async function prepare(): Promise<Wasm> {
  if (typeof WebAssembly === 'undefined') {
    throw new Quant8Error('LOAD_FAILED', 'WebAssembly is turned off here, as it is by --jitless or a lockdown mode');
  }
  const threads = threadsToUse();
  const { contents, origin } = await findWasm(threads === 1);
  if (ArrayBuffer.isView(contents)) return { code: contents as Uint8Array<ArrayBuffer>, origin, threads };
  try {
    return { code: 'ok' in contents ? await WebAssembly.compileStreaming(contents) : contents, origin, threads: 1 };
  } catch (cause) {
    throw explain(cause, origin);
  }
}

/** The glue sets up while the module is compiled. Without `wasmMemory`, it makes one that isn't shared. */
function link(
  module: Promise<WebAssembly.Module>,
  wasmMemory?: WebAssembly.Memory,
): Promise<[Native, WebAssembly.Instance]> {
  return new Promise((resolve, reject) => {
    module.catch(reject);
    let instance: WebAssembly.Instance;
    const instantiate = async (imports: WebAssembly.Imports, done: (made: WebAssembly.Instance) => void) => {
      instance = await WebAssembly.instantiate(await module, imports);
      done(instance);
    };
    createNative({ wasmMemory, instantiateWasm: (...args) => void instantiate(...args).catch(reject) }).then(
      (native) => resolve([native, instance]),
      reject,
    );
  });
}

async function startWithThreads(bytes: Uint8Array, count: number): Promise<Native> {
  const shared = await compileShared(bytes);
  const threads = startThreads(shared, count);
  try {
    const [native, instance] = await link(Promise.resolve(shared.module), shared.memory);
    threads.attach(native, instance);
    return native;
  } catch (error) {
    threads.stop();
    throw error;
  }
}

/** The module takes the place of the bytes, which can then be freed. */
async function compileForOneThread(wasm: Wasm): Promise<WebAssembly.Module> {
  if (ArrayBuffer.isView(wasm.code)) {
    const code = await WebAssembly.compile(wasm.code as Uint8Array<ArrayBuffer>);
    Object.assign(wasm, { code, threads: 1 });
  }
  return wasm.code;
}

async function start(wasm: Wasm): Promise<Native> {
  // One thread gives the same results. A fault that isn't about threads comes up again below.
  const threaded =
    wasm.threads > 1 && (await startWithThreads(wasm.code as Uint8Array, wasm.threads).catch(() => undefined));
  if (threaded) return threaded;
  try {
    const [native] = await link(compileForOneThread(wasm));
    return native;
  } catch (cause) {
    throw explain(cause, wasm.origin);
  }
}

let preparing: Promise<Wasm> | undefined;
let loading: Promise<Native> | undefined;

/** Hands `use` the wasm, which is fetched once for the page and its worker. */
export async function withWasm<T>(use: (wasm: Wasm) => Promise<T>): Promise<T> {
  preparing ??= prepare();
  try {
    return await use(await preparing);
  } catch (error) {
    // A failure isn't kept, so that a call after `env` is corrected works.
    preparing = undefined;
    throw error;
  }
}

/** Its threads may still be starting. The proxy's worker passes what the page has fetched. */
export function startNative(wasm?: Wasm): Promise<Native> {
  loading ??= (wasm ? start(wasm) : withWasm(start)).catch((error: unknown) => {
    loading = undefined;
    throw error;
  });
  return loading;
}

/** With its threads, if it can have them. */
export async function loadNative(): Promise<Native> {
  const native = await startNative();
  await threadsSettled();
  return native;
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
  return {
    kernel: native.kernelName(),
    threads: native.threadCount(),
    heapBytes: native.heapBytes(),
    usedBytes: native.usedBytes(),
  };
}
