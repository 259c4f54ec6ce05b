// Starts the proxy's worker. It lies beside the worker's script, as it does in a bundle.
import type { TransferListItem } from 'node:worker_threads';
import { messageOf, Quant8Error } from './errors.js';
import type { Request } from './proxy/protocol.js';

export interface Spawned {
  postMessage(request: Request, transfer: MessagePort[]): void;
  terminate(): void;
}

export const workerFile = 'quant8-worker.js';

function spawnInBrowser(ownUrl: string): Worker {
  if (/^https?:/.test(ownUrl) && new URL(ownUrl).origin !== location.origin) {
    // A worker must come from the page's origin, but may import from a CDN.
    const script = `import ${JSON.stringify(new URL(workerFile, ownUrl))};`;
    return new Worker(URL.createObjectURL(new Blob([script], { type: 'text/javascript' })), { type: 'module' });
  }
  // Bundlers build the workers that are started in exactly this form.
  return new Worker(new URL('./quant8-worker.js', import.meta.url), { type: 'module' });
}

export function spawn(onError: (problem: string) => void): Spawned {
  const ownUrl = import.meta.url;
  try {
    if (typeof Worker === 'function') {
      const worker = spawnInBrowser(ownUrl);
      worker.onerror = (event) => onError(event.message || "its script didn't load");
      return worker;
    }
    const threads = globalThis.process.getBuiltinModule('node:worker_threads');
    // The caller's flags, such as --input-type, aren't meant for this script.
    const worker = new threads.Worker(new URL(workerFile, ownUrl), { execArgv: [] });
    worker.on('error', (error) => onError(messageOf(error)));
    // A call in progress keeps the process alive through its port.
    worker.unref();
    return {
      postMessage: (request, transfer) => worker.postMessage(request, transfer as unknown as TransferListItem[]),
      terminate: () => void worker.terminate(),
    };
  } catch (cause) {
    throw new Quant8Error('LOAD_FAILED', `can't start a worker: ${messageOf(cause)}. Unset env.wasm.proxy`, { cause });
  }
}
