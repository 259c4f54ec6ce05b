// Turns whatever a caller has for a file into its bytes.
import { describe, invalidInput, messageOf, Quant8Error, quote } from './errors.js';
import type { ProgressOptions } from './progress.js';

/** A URL, a Node.js path, or the file itself. */
export type ModelSource = string | URL | Uint8Array | ArrayBufferLike | Blob | Response;

// Unlike an import, this is invisible to bundlers.
const files = globalThis.process?.getBuiltinModule?.('node:fs/promises');

/** The contents of a local file, or the response for anything else. */
export async function open(location: string | URL, signal?: AbortSignal): Promise<Uint8Array<ArrayBuffer> | Response> {
  const text = String(location);
  if (files && !/^(https?|data|blob):/i.test(text)) {
    return files.readFile(/^file:/i.test(text) ? new URL(text) : text, { signal });
  }
  return fetch(location, { signal: signal ?? null });
}

export function requireOk(response: Response): Response {
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  return response;
}

export function viewBytes(data: ArrayBufferView | ArrayBufferLike): Uint8Array {
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}

/** Unlike `instanceof`, this also knows objects from other realms, such as frames and test sandboxes. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

function isInMemory(value: unknown): value is ArrayBufferView | ArrayBufferLike {
  return ArrayBuffer.isView(value) || tagOf(value).endsWith('ArrayBuffer');
}

/** What every function that takes a model also takes. */
export interface ReadOptions extends ProgressOptions {}

export const readFields = ['onProgress', 'signal'];

export async function readModel(model: ModelSource, { signal }: ReadOptions = {}): Promise<Uint8Array> {
  signal?.throwIfAborted();
  if (isInMemory(model)) return viewBytes(model);
  const isLocation = typeof model === 'string' || model instanceof URL;
  if (!isLocation && typeof model?.arrayBuffer !== 'function') {
    invalidInput(`a model must be a URL, a path, bytes, a Blob or a Response, but is ${describe(model)}`);
  }
  try {
    const source = isLocation ? await open(model, signal) : model;
    if (isInMemory(source)) return source;
    return new Uint8Array(await ('ok' in source ? requireOk(source) : source).arrayBuffer());
  } catch (cause) {
    signal?.throwIfAborted();
    const location = isLocation ? String(model) : 'url' in model && model.url;
    const subject = location ? `the model at ${quote(location.slice(0, 500))}` : 'the model';
    throw new Quant8Error('LOAD_FAILED', `can't read ${subject}: ${messageOf(cause)}`, { cause });
  }
}
