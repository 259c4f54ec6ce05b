// Takes a file's bytes in order, in runs of any length, while holding only a few chunks of it.
import { joinBytes } from '../base/bytes.js';
import type { OpenFile } from './files.js';

export class ByteStream {
  /** How many bytes have been taken. */
  position = 0;
  /** Infinity unless it is known for certain. */
  readonly size: number;
  readonly #source: OpenFile['chunks'];
  readonly #chunks: Uint8Array[] = [];
  #buffered = 0;

  constructor({ size = Infinity, chunks }: OpenFile) {
    this.size = size;
    this.#source = chunks;
  }

  /** Reads ahead until `count` bytes are waiting, or the file ends. Returns how many are. */
  async fill(count: number): Promise<number> {
    while (this.#buffered < count) {
      const { value } = await this.#source.next();
      if (!value) break;
      this.#chunks.push(value);
      this.#buffered += value.length;
    }
    return this.#buffered;
  }

  /** At least the next `count` bytes, unless the file ends first. They aren't taken. */
  async peek(count: number): Promise<Uint8Array> {
    await this.fill(count);
    const chunks = this.#chunks;
    while (chunks.length > 1 && (chunks[0] as Uint8Array).length < count)
      chunks.unshift(joinBytes(chunks.splice(0, 2)));
    return chunks[0] ?? new Uint8Array();
  }

  /** Takes the bytes before position `end`, or skips them if there is no `use`. */
  async takeUntil(end: number, use?: (bytes: Uint8Array, position: number) => void): Promise<void> {
    while (this.position < end) {
      const head = await this.peek(1);
      if (head.length === 0) return;
      const count = Math.min(head.length, end - this.position);
      use?.(head.subarray(0, count), this.position);
      this.position += count;
      this.#buffered -= count;
      if (count < head.length) this.#chunks[0] = head.subarray(count);
      else this.#chunks.shift();
    }
  }

  async takeRest(): Promise<Uint8Array> {
    const parts: Uint8Array[] = [];
    await this.takeUntil(Infinity, (bytes) => parts.push(bytes));
    return joinBytes(parts);
  }

  async close(): Promise<void> {
    await this.#source.return(undefined);
  }
}
