// The threaded variant is the same wasm file with its memory marked as shared. Extra threads get
// instances of their own, and run the tasks of the kernels' loops.

import { listenToPort } from '../base/worker.js';
import type { Spawned } from '../spawn.js';
import { spawnThread } from '../spawn-thread.js';
import { env } from './env.js';
import type { Native } from './native.js';
import type { SharedModule } from './shared-module.js';
import { createControl, giveStacks, lead, type ThreadStart, tableOf } from './tasks.js';

const mostThreads = 32;
const mostThreadsByDefault = 4;
// With room for the host's own needs.
const reservedForMemory = 12 * 2 ** 30;
const reservedForThread = 2 ** 29;
// A host may neither start a worker nor say that it won't.
const startSeconds = 10;

function coreCount(): number {
  const os = globalThis.process?.getBuiltinModule?.('node:os');
  return globalThis.navigator?.hardwareConcurrency ?? os?.availableParallelism() ?? 1;
}

/** The bytes that `ulimit -v` allows a process of Node.js on Linux. Deno would ask its user before it told. */
function addressSpace(): number {
  if ('Deno' in globalThis) return Infinity;
  try {
    const limits = globalThis.process.getBuiltinModule('node:fs').readFileSync('/proc/self/limits', 'utf8');
    return Number(limits.match(/^Max address space +(\d+)/m)?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}

/** How many threads to try for. As in onnxruntime-web, any setting but a positive whole number asks for the default. */
export function threadsToUse(): number {
  if (typeof SharedArrayBuffer !== 'function' || globalThis.crossOriginIsolated === false) return 1;
  const { numThreads = 0 } = env.wasm;
  const count =
    Number.isInteger(numThreads) && numThreads > 0
      ? Math.min(numThreads, mostThreads)
      : Math.min(Math.ceil(coreCount() / 2), mostThreadsByDefault);
  // A worker that runs out of address space takes the whole process with it.
  return count > 1 && addressSpace() > reservedForMemory + count * reservedForThread ? count : 1;
}

export interface Threads {
  /** Runs needn't wait for the threads, since a loop's tasks go to whichever are there. */
  attach(native: Native, instance: WebAssembly.Instance): void;
  stop(): void;
}

let starting: Promise<void> | undefined;

/** Waits until it is known how many threads there are. */
export const threadsSettled = (): Promise<void> | undefined => starting;

/** A page's workers start only between its tasks, and a loop of runs would leave them none. */
export function yieldToStartingThreads(): Promise<void> | undefined {
  if (!starting) return undefined;
  // A hidden page delays timers, but not messages.
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    listenToPort(port1, () => resolve(port1.close()));
    port2.postMessage(undefined);
  });
}

export function startThreads({ module, memory }: SharedModule, count: number): Threads {
  const control = createControl(count);
  const workers: Spawned[] = [];
  const ports: MessagePort[] = [];
  let timer: ReturnType<typeof setTimeout> | undefined;
  const stop = () => {
    for (const worker of workers) worker.terminate();
  };
  const start = (thread: number) =>
    new Promise((resolve, reject) => {
      const { port1, port2: port } = new MessageChannel();
      ports.push(port1);
      listenToPort(port1, (problem) => (problem ? reject(problem) : resolve(undefined)));
      const worker = spawnThread(reject);
      workers.push(worker);
      worker.postMessage({ module, memory, control, thread, port } satisfies ThreadStart, [port]);
    });
  // A second at a time, so that a long task on this thread doesn't use up the others' chance.
  const timeOut = async () => {
    for (let i = 0; i < startSeconds; i++) await new Promise((resolve) => (timer = setTimeout(resolve, 1000)));
    return false;
  };
  const answers = Promise.all(Array.from({ length: count - 1 }, (_, i) => start(i + 1)));
  const haveStarted = Promise.race([answers.then(() => true), timeOut()])
    .catch(() => false)
    .finally(() => {
      clearTimeout(timer);
      for (const port of ports) port.close();
    });

  const attach = (native: Native, instance: WebAssembly.Instance) => {
    const table = tableOf(instance);
    const use = (threads: number) =>
      native.useThreads(threads, (task, context, tasks) => lead(control, table, task, context, tasks));
    use(count);
    giveStacks(control, native.stackSetter(), Array.from({ length: count - 1 }, native.newStack));
    starting = haveStarted.then((areAllThere) => {
      starting = undefined;
      if (areAllThere) return;
      stop();
      use(1);
    });
  };
  return { attach, stop };
}
