// The script of each extra thread. It runs kernels on the shared memory, and nothing else.
import { listenToParent } from './base/worker.js';
import { type ThreadStart, tableOf, work } from './engine/tasks.js';

async function start({ module, memory, control, thread, port }: ThreadStart): Promise<void> {
  // Tasks never call out of the module.
  const refuse = () => {
    throw new Error('a task called JavaScript');
  };
  const imports: WebAssembly.Imports = {};
  for (const { module: group, name, kind } of WebAssembly.Module.imports(module)) {
    imports[group] = { ...imports[group], [name]: kind === 'memory' ? memory : refuse };
  }
  try {
    const table = tableOf(await WebAssembly.instantiate(module, imports));
    // This catches up with any growth since the memory was sent.
    memory.grow(0);
    port.postMessage(undefined);
    // The message must leave before this thread blocks for good.
    setTimeout(() => work(control, table, thread));
  } catch (error) {
    port.postMessage(String(error));
  }
}

listenToParent(start);
