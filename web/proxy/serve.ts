// The worker's end of a call.

import { messageOf, Quant8Error } from '../base/errors.js';
import { listenToPort } from '../base/worker.js';
import { env } from '../engine/env.js';
import { Crowding } from '../engine/garbage.js';
import { startNative } from '../engine/loader.js';
import type { Tensor } from '../session/tensor.js';
import type { FromPage, FromWorker, Request, StandIn, Target, TensorEntries } from './protocol.js';
import { targets } from './targets.js';

type Ask = (callback: number, ...args: unknown[]) => Promise<unknown>;

function remoteSamples({ callback, length, isReadOnce }: StandIn & { kind: 'samples' }, ask: Ask) {
  let passes = 0;
  async function* read() {
    const pass = passes++;
    for (;;) {
      const { done, value } = (await ask(callback, pass)) as IteratorResult<unknown>;
      if (done) return;
      yield value;
    }
  }
  return isReadOnce ? read() : { length, [Symbol.asyncIterator]: read };
}

function remoteResponse({ callback, url, status, headers }: StandIn & { kind: 'response' }, ask: Ask): Response {
  const pull = async (controller: ReadableStreamDefaultController) => {
    const { done, value } = (await ask(callback)) as IteratorResult<Uint8Array>;
    if (done) controller.close();
    else controller.enqueue(value);
  };
  // The constructor takes neither a URL nor every status.
  return Object.defineProperties(new Response(new ReadableStream({ pull }), { headers }), {
    url: { value: url },
    status: { value: status },
    ok: { value: status >= 200 && status < 300 },
  });
}

function toEntries(tensors: Record<string, Tensor>): TensorEntries {
  return Object.entries(tensors).map(([name, { type, data, dims, qtype }]) => [name, { type, data, dims, qtype }]);
}

function rebuild(standIn: StandIn, ask: Ask, signal: AbortSignal): unknown {
  switch (standIn.kind) {
    case 'signal':
      return signal;
    case 'url':
      return new URL(standIn.href);
    case 'samples':
      return remoteSamples(standIn, ask);
    case 'response':
      return remoteResponse(standIn, ask);
    case 'metric':
      return (...args: Record<string, Tensor>[]) => ask(standIn.callback, ...args.map(toEntries));
    case 'listener':
      return (...args: unknown[]) => {
        // This also stops a call without a signal, once the page's function has thrown.
        signal.throwIfAborted();
        ask(standIn.callback, ...args).catch(() => {});
      };
  }
}

/** The buffers of a model's bytes or a run's outputs, which move to the page without a copy. */
function buffersOf(result: unknown): ArrayBuffer[] {
  const fields = [result].flat().flatMap((item) => Object.values(item ?? {}));
  return [...new Set(fields.filter((field) => ArrayBuffer.isView(field)).map((view) => view.buffer as ArrayBuffer))];
}

const ownFetch = globalThis.fetch;

// Calls are sent at once, so that their arguments are copied then, and may arrive before the wasm does.
let markStarted: () => void;
const started = new Promise<void>((resolve) => {
  markStarted = resolve;
});

const pageCrowding = new Crowding();
const withoutModel: Target[] = ['start', 'engine', 'run', 'plan', 'profile', 'release'];

export async function serve({ target, args, links, collect, base, limits, port }: Request): Promise<void> {
  // A relative URL means what it does on the page, wherever a bundler has put this script.
  if (base) globalThis.fetch = (url, options) => ownFetch(typeof url === 'string' ? new URL(url, base) : url, options);
  for (const name of Object.keys(env.limits)) Reflect.deleteProperty(env.limits, name);
  Object.assign(env.limits, limits);
  const send = (message: FromWorker, transfer: Transferable[] = []) => port.postMessage(message, transfer);
  const aborter = new AbortController();
  const waiting = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  let asked = 0;
  const ask: Ask = (callback, ...args) =>
    new Promise((resolve, reject) => {
      aborter.signal.throwIfAborted();
      waiting.set(asked, { resolve, reject });
      send({ kind: 'callback', id: asked++, callback, args });
    });
  listenToPort(port, (data: FromPage) => {
    if (data.kind === 'abort') {
      aborter.abort();
      for (const { reject } of waiting.values()) reject(aborter.signal.reason);
      return;
    }
    if (data.failure === undefined) waiting.get(data.id)?.resolve(data.value);
    else waiting.get(data.id)?.reject(new Error(data.failure));
    waiting.delete(data.id);
  });
  try {
    for (const { holder, key, standIn } of links) Reflect.set(holder, key, rebuild(standIn, ask, aborter.signal));
    if (target !== 'start') await started;
    if (!withoutModel.includes(target))
      await pageCrowding.makeRoom(await startNative(), async () => void (await ask(collect)));
    const value = await (targets[target] as (...args: unknown[]) => unknown)(...args);
    if (target === 'start') markStarted();
    send({ kind: 'return', value }, buffersOf(value));
  } catch (error) {
    // Cloning drops an error's own fields, and fails on some causes.
    const code = error instanceof Quant8Error ? error.code : undefined;
    send({ kind: 'throw', name: error instanceof Error ? error.name : 'Error', code, message: messageOf(error) });
  }
}
