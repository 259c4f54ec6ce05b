// What the worker does for the page.

import { engine, startNative, type Wasm } from '../engine/loader.js';
import type { NativeTensor } from '../engine/native.js';
import type { ModelSource } from '../io/source.js';
import { inspect } from '../quantize/inspect.js';
import * as quantizer from '../quantize/quantizer.js';
import { createCore, type SessionCore, type SessionOptions } from '../session/session-core.js';

const sessions = new Map<number, SessionCore>();
let sessionCount = 0;

const session = (id: number) => sessions.get(id) as SessionCore;

export const targets = {
  ...quantizer,
  inspect,
  engine,
  async start(wasm: Wasm) {
    await startNative(wasm);
  },
  async create(model: ModelSource, options: SessionOptions) {
    const core = await createCore(model, options);
    const id = sessionCount++;
    sessions.set(id, core);
    return { id, inputs: core.inputs, outputs: core.outputs, metadata: core.metadata };
  },
  run: (id: number, feeds: NativeTensor[], fetches: number[]) => session(id).run(feeds, fetches),
  plan: (id: number) => session(id).plan(),
  profile: (id: number, feeds: NativeTensor[]) => session(id).profile(feeds),
  async release(id: number) {
    await session(id).release();
    sessions.delete(id);
  },
};
