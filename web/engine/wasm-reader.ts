// Walks the binary format of a wasm file, as far as the loader needs to.

export const headerSize = 8;
export const sectionIds = { import: 2, start: 8, data: 11, dataCount: 12 };

export class WasmReader {
  offset = headerSize;
  readonly #wasm: Uint8Array;

  constructor(wasm: Uint8Array) {
    this.#wasm = wasm;
  }

  get hasMore(): boolean {
    return this.offset < this.#wasm.length;
  }

  /** Past the end of the file, it is 0. */
  readNumber(): number {
    let value = 0;
    for (let weight = 1, byte = 128; byte >= 128; weight *= 128) {
      byte = this.#wasm[this.offset++] ?? 0;
      value += (byte & 127) * weight;
    }
    return value;
  }

  /** Skips a name, or the contents of a section. */
  skipSized(): void {
    const size = this.readNumber();
    this.offset += size;
  }
}
