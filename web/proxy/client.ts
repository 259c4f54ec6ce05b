// The page's end of the worker.

import { messageOf, Quant8Error, quote } from '../base/errors.js';
import { baseUrl } from '../base/locations.js';
import { listenToPort } from '../base/worker.js';
import { env } from '../engine/env.js';
import { collectGarbage } from '../engine/garbage.js';
import { withWasm } from '../engine/loader.js';
import type { Spawned } from '../spawn.js';
import { spawnProxy, workerFile } from '../spawn-proxy.js';
import { Packer } from './pack.js';
import type { FromPage, FromWorker, Request, Target } from './protocol.js';

interface CallOptions {
  samplesAt?: number | undefined;
  /** Gets a result that came after the call was aborted. */
  discard?(value: unknown): void;
}

function workerFailure(cause: unknown): Quant8Error {
  const problem = `the worker ${quote(workerFile)} failed: ${messageOf(cause)}`;
  if (/out of memory|OUT_OF_MEMORY/i.test(`${problem} ${Object(cause).code}`)) {
    const fix = 'Lift any cap such as ulimit -v, and create its sessions again';
    return new Quant8Error('OUT_OF_MEMORY', `${problem}. ${fix}`, { cause });
  }
  const fix =
    'If it was running, create its sessions again. Otherwise it must be served beside the script that holds quant8, ' +
    'and the Content-Security-Policy must allow it. Or unset env.wasm.proxy';
  return new Quant8Error('LOAD_FAILED', `${problem}. ${fix}`, { cause });
}

function asError({ name, code, message }: FromWorker & { kind: 'throw' }): Error {
  return code ? new Quant8Error(code, message) : Object.assign(new Error(message), { name });
}

export class Connection {
  readonly #worker: Spawned;
  /** What rejects each call that awaits its answer. */
  readonly #pending = new Set<(error: unknown) => void>();
  #crash: Error | undefined;

  constructor() {
    try {
      this.#worker = spawnProxy((cause) => this.#close(workerFailure(cause)));
    } catch (cause) {
      throw workerFailure(cause);
    }
    // The worker's script loads while the wasm does.
    withWasm((wasm) => this.call('start', [wasm])).catch((error: Error) => this.#close(error));
  }

  get isOpen(): boolean {
    return this.#crash === undefined;
  }

  #close(reason: Error): void {
    if (this.#crash) return;
    this.#crash = reason;
    this.#worker.terminate();
    for (const fail of this.#pending) fail(reason);
  }

  async #releaseDropped(): Promise<void> {
    await collectGarbage();
    // The worker takes calls in order, so the finalizers' releases come before this answer.
    await this.call('engine', []);
  }

  /** The arguments are copied before this returns, so the caller may reuse its arrays at once. */
  call(target: Target, given: unknown[], { samplesAt, discard }: CallOptions = {}): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#crash) throw this.#crash;
      const packer = new Packer();
      const args = packer.pack(given, samplesAt);
      for (const signal of packer.signals) signal.throwIfAborted();
      const { port1: port, port2 } = new MessageChannel();
      const send = (message: FromPage) => port.postMessage(message);
      const listening = new AbortController();

      const stopListening = () => {
        listening.abort();
        for (const close of packer.closers) Promise.resolve(close()).catch(() => {});
        packer.closers.clear();
      };
      const finish = () => {
        stopListening();
        this.#pending.delete(fail);
        if (this.#pending.size === 0) this.#worker.unref?.();
        port.close();
      };
      const fail = (error: unknown) => {
        finish();
        reject(error);
      };
      // The worker may be deep in a computation, so the caller doesn't wait for it to notice.
      const abort = (reason: unknown) => {
        stopListening();
        send({ kind: 'abort' });
        reject(reason);
      };
      const answer = async ({ id, callback, args }: FromWorker & { kind: 'callback' }) => {
        const { run, isFatal } = packer.callbacks[callback] as Packer['callbacks'][number];
        try {
          send({ kind: 'answer', id, value: await run(...args) });
        } catch (error) {
          if (isFatal) abort(asCloneFailure(error));
          else send({ kind: 'answer', id, value: undefined, failure: messageOf(error) });
        }
      };

      listenToPort(port, (data: FromWorker) => {
        const isAborted = listening.signal.aborted;
        if (data.kind === 'callback') return isAborted || answer(data);
        if (data.kind === 'throw') return fail(asError(data));
        finish();
        return isAborted ? discard?.(data.value) : resolve(data.value);
      });
      for (const signal of packer.signals) {
        signal.addEventListener('abort', () => abort(signal.reason), { signal: listening.signal });
      }
      this.#pending.add(fail);
      this.#worker.ref?.();
      try {
        const request: Request = {
          target,
          args,
          links: packer.links,
          collect: packer.register(() => this.#releaseDropped()),
          base: baseUrl(),
          limits: { ...env.limits },
          port: port2,
        };
        this.#worker.postMessage(request, [port2]);
      } catch (error) {
        fail(asCloneFailure(error));
      }
    });
  }
}

function asCloneFailure(error: unknown): unknown {
  if (!(error instanceof DOMException && error.name === 'DataCloneError')) return error;
  return new Quant8Error('INVALID_INPUT', `an argument can't be sent to the worker: ${error.message}`, {
    cause: error,
  });
}

let connection: Connection | undefined;

/** The one worker, which starts on first use, and again after it has failed or ended. */
export function connect(): Connection {
  if (!connection?.isOpen) connection = new Connection();
  return connection;
}
