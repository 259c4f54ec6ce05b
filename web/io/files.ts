// Turns whatever a caller has for a file into its bytes.
import { joinBytes, tagOf, viewBytes } from '../base/bytes.js';
import { describe, invalidInput, messageOf, Quant8Error, quote } from '../base/errors.js';
import { files, localPath, open, requireOk } from '../base/locations.js';
import type { ProgressOptions } from '../base/progress.js';
import { checkModelSize } from '../engine/limits.js';

/** A URL, a Node.js path, or the file itself. */
export type FileSource = string | URL | Uint8Array | ArrayBufferLike | Blob | Response;

export function isLocation(source: unknown): source is string | URL {
  return typeof source === 'string' || source instanceof URL;
}

function isInMemory(value: unknown): value is ArrayBufferView | ArrayBufferLike {
  return ArrayBuffer.isView(value) || tagOf(value).endsWith('ArrayBuffer');
}

export interface OpenFile {
  /** Only where it is certain, which a download's never is. */
  size?: number | undefined;
  chunks: AsyncGenerator<Uint8Array, undefined>;
}

const chunkSize = 2 ** 20;

async function* only(bytes: Uint8Array): OpenFile['chunks'] {
  yield bytes;
}

/** Reads the files of one model, and counts their bytes for progress and against the size limit. */
export class ModelFiles {
  readonly #options: ProgressOptions;
  #size = 0;

  constructor(options: ProgressOptions) {
    this.#options = options;
  }

  /** `what` is such as "the model". */
  async read(source: FileSource, what: string): Promise<Uint8Array> {
    const parts: Uint8Array[] = [];
    for await (const chunk of (await this.open(source, what, Infinity)).chunks) parts.push(chunk);
    return joinBytes(parts);
  }

  /** A local file or a Blob that has more than `most` bytes comes in chunks. */
  async open(source: FileSource, what: string, most = chunkSize): Promise<OpenFile> {
    this.#options.signal?.throwIfAborted();
    if (isInMemory(source)) return this.#whole(source);
    if (!isLocation(source) && typeof source?.arrayBuffer !== 'function') {
      invalidInput(`${what} must be a URL, a path, bytes, a Blob or a Response, but is ${describe(source)}`);
    }
    const location = isLocation(source) ? String(source) : 'url' in source && source.url;
    const subject = location ? `${what} at ${quote(location.slice(0, 500))}` : what;
    if (isLocation(source)) return this.#openLocation(source, subject, most);
    if ('ok' in source) return { chunks: this.#download(source, subject) };
    const { size } = source;
    checkModelSize(this.#size + size);
    if (!(size > most)) return this.#whole(await this.attempt(subject, () => source.arrayBuffer()));
    const readAt = async (start: number) => new Uint8Array(await source.slice(start, start + chunkSize).arrayBuffer());
    return { size, chunks: this.#inChunks(subject, readAt) };
  }

  /** Gives the failure of one step of reading its code. Other errors, such as a callback's, pass as they are. */
  async attempt<T>(subject: string, step: () => Promise<T> | T): Promise<T> {
    try {
      return await step();
    } catch (cause) {
      throw new Quant8Error('LOAD_FAILED', `can't read ${subject}: ${messageOf(cause)}`, { cause });
    } finally {
      this.#options.signal?.throwIfAborted();
    }
  }

  #count(bytes: number): void {
    this.#size += bytes;
    checkModelSize(this.#size);
  }

  #whole(data: ArrayBufferView | ArrayBufferLike): OpenFile {
    this.#count(data.byteLength);
    // A buffer that was transferred has no bytes, and can't be viewed.
    return { size: data.byteLength, chunks: only(data.byteLength === 0 ? new Uint8Array() : viewBytes(data)) };
  }

  async #openLocation(location: string | URL, subject: string, most: number): Promise<OpenFile> {
    const path = await this.attempt(subject, () => localPath(location));
    const size = files && path !== undefined ? (await this.attempt(subject, () => files.stat(path))).size : 0;
    checkModelSize(this.#size + size);
    if (size > most) return { size, chunks: this.#readFile(path as string | URL, subject) };
    const opened = await this.attempt(subject, () => open(location, this.#options.signal));
    return isInMemory(opened) ? this.#whole(opened) : { chunks: this.#download(opened, subject) };
  }

  async *#inChunks(subject: string, readAt: (position: number) => Promise<Uint8Array>): OpenFile['chunks'] {
    for (let position = 0; ; ) {
      const chunk = await this.attempt(subject, () => readAt(position));
      if (chunk.length === 0) return;
      position += chunk.length;
      this.#count(chunk.length);
      yield chunk;
    }
  }

  async *#readFile(path: string | URL, subject: string): OpenFile['chunks'] {
    const file = await this.attempt(subject, () => (files as NonNullable<typeof files>).open(path));
    try {
      yield* this.#inChunks(subject, async () => {
        const { buffer, bytesRead } = await file.read(new Uint8Array(chunkSize));
        return buffer.subarray(0, bytesRead);
      });
    } finally {
      await file.close();
    }
  }

  async *#download(response: Response, subject: string): OpenFile['chunks'] {
    const { onProgress, signal } = this.#options;
    const reader = await this.attempt(subject, () => response.body?.getReader());
    // A response that the caller fetched doesn't know the signal.
    const cancel = () => void reader?.cancel().catch(() => {});
    signal?.addEventListener('abort', cancel);
    try {
      await this.attempt(subject, () => requireOk(response));
      // The length of a compressed answer says nothing of how many bytes will arrive.
      const length = response.headers.has('Content-Encoding') ? 0 : Number(response.headers.get('Content-Length')) || 0;
      const total = this.#size + length;
      checkModelSize(total);
      for (;;) {
        const chunk = (await this.attempt(subject, () => reader?.read()))?.value;
        if (!chunk) return;
        this.#count(chunk.length);
        const done = this.#size;
        onProgress?.({ stage: 'download', done, ...(length > 0 && done <= total && { total }) });
        if (chunk.length > 0) yield chunk;
      }
    } finally {
      signal?.removeEventListener('abort', cancel);
      cancel();
    }
  }
}
