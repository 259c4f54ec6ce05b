// The script of the worker that `env.wasm.proxy` starts.
import { serve } from './proxy/serve.js';

const nodePort = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort;
if (nodePort) nodePort.on('message', serve);
else globalThis.addEventListener('message', ({ data }) => serve(data));
