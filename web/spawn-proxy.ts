// Starts the proxy's worker. It lies beside the worker's script, as it does in a bundle.
import type { Request } from './proxy/protocol.js';
import { type Spawned, spawn } from './spawn.js';

export const workerFile = 'quant8-worker.js';

export function spawnProxy(onError: (problem: string) => void): Spawned<Request> {
  // Bundlers build the workers that are started in exactly this form.
  const inBundle = () => new Worker(new URL('./quant8-worker.js', import.meta.url), { type: 'module' });
  return spawn(workerFile, inBundle, onError);
}
