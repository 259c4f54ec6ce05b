// Makes the module that all threads instantiate, and its shared memory, from the ordinary wasm file.
import { joinBytes } from '../base/bytes.js';
import { findMemoryImport, importKinds, memoryFlags } from './memory-import.js';
import { headerSize, sectionIds, WasmReader } from './wasm-reader.js';

export interface SharedModule {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

const sharedFlags = memoryFlags.hasMaximum | memoryFlags.isShared;
// One import, with empty names: a shared memory of 0 to 65,536 pages.
const anyMemoryImport = Uint8Array.of(sectionIds.import, 9, 1, 0, 0, importKinds.memory, sharedFlags, 0, 128, 128, 4);

/**
 * Instantiating a module writes its data, which would undo the work of the threads that began earlier. So the data goes
 * to a module of its own, which is instantiated once. The start function only clears memory that is clear already.
 */
export async function compileShared(wasm: Uint8Array): Promise<SharedModule> {
  const found = findMemoryImport(wasm);
  if (found?.maximum === undefined) throw new Error('the file imports no memory with a maximum');
  const memory = new WebAssembly.Memory({ initial: found.initial, maximum: found.maximum, shared: true });
  const header = wasm.subarray(0, headerSize);
  const [code, data] = [[header], [header, anyMemoryImport]];
  for (const reader = new WasmReader(wasm); reader.hasMore; ) {
    const start = reader.offset;
    const id = reader.readNumber();
    reader.skipSized();
    const section = wasm.subarray(start, reader.offset);
    if (id === sectionIds.data || id === sectionIds.dataCount) data.push(section);
    else if (id !== sectionIds.start) code.push(section);
  }
  const [codeBytes, dataBytes] = [code, data].map(joinBytes) as [Uint8Array<ArrayBuffer>, Uint8Array<ArrayBuffer>];
  codeBytes[found.offset] = sharedFlags;
  const [module] = await Promise.all([
    WebAssembly.compile(codeBytes),
    WebAssembly.instantiate(dataBytes, { '': { '': memory } }),
  ]);
  return { module, memory };
}
