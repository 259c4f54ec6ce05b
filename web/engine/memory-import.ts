// Reads how a wasm file imports its memory, which the WebAssembly API doesn't tell.
import { sectionIds, WasmReader } from './wasm-reader.js';

export interface MemoryImport {
  /** Where its flags lie in the file. */
  offset: number;
  isShared: boolean;
  /** In pages of 64 KB. */
  initial: number;
  maximum: number | undefined;
}

export const importKinds = { function: 0, memory: 2 };
export const memoryFlags = { hasMaximum: 1, isShared: 2 };

export const isWasm = (bytes: Uint8Array) => [0, 97, 115, 109].every((byte, i) => bytes[i] === byte);

/** Nothing if there is none, or if the file imports more than functions before it, as ours never do. */
export function findMemoryImport(wasm: Uint8Array): MemoryImport | undefined {
  const reader = new WasmReader(wasm);
  while (reader.hasMore && reader.readNumber() !== sectionIds.import) reader.skipSized();
  reader.readNumber();
  for (let left = reader.readNumber(); left > 0 && reader.hasMore; left--) {
    // The names of the module and of the field.
    reader.skipSized();
    reader.skipSized();
    const kind = reader.readNumber();
    const { offset } = reader;
    const type = reader.readNumber();
    if (kind === importKinds.function) continue;
    if (kind !== importKinds.memory) break;
    const initial = reader.readNumber();
    const maximum = type & memoryFlags.hasMaximum ? reader.readNumber() : undefined;
    return { offset, isShared: (type & memoryFlags.isShared) !== 0, initial, maximum };
  }
  return undefined;
}
