// KV caches that stay in the engine between runs.
//
// The collector knows nothing of WebAssembly memory, and a loop of `await session.run()` never gives finalizers a turn.
// So only the caches in current use stay there. The others move to ordinary arrays, which the collector does watch.
import { type Maybe, type NativeCache, type NativePlace, type NativeTensor, unwrap } from '../engine/native.js';

/** The memory that one cache has grown through. Each tensor in it is its first so many steps. */
class Block {
  /** Nothing once it has left the engine. */
  held: Maybe<NativeCache>;
  steps = 0;
  tensors = 0;
  #evicted: Uint8Array = new Uint8Array();

  constructor(held: NativeCache) {
    this.held = held;
  }

  read([batch = 0, heads = 0, steps = 0]: readonly number[]): Uint8Array {
    if (this.held) return unwrap(this.held.read(steps)).bytes;
    if (this.#evicted.length === 0) return new Uint8Array();
    const stride = this.#evicted.length / (batch * heads);
    const length = (stride / this.steps) * steps;
    const bytes = new Uint8Array(batch * heads * length);
    for (let head = 0; head < batch * heads; head++) {
      bytes.set(this.#evicted.subarray(head * stride, head * stride + length), head * length);
    }
    return bytes;
  }

  evict(): void {
    if (!this.held) return;
    if (this.tensors > 0) this.#evicted = unwrap(this.held.read(this.steps)).bytes;
    this.held.delete();
    this.held = undefined;
  }
}

export class CachedTensor implements NativeTensor {
  readonly type: NativeTensor['type'];
  readonly dims: readonly number[];
  readonly block: Block;

  constructor({ type, dims }: NativePlace, block: Block) {
    this.type = type;
    this.dims = dims;
    this.block = block;
    block.steps = Math.max(block.steps, dims[2] as number);
    block.tensors++;
  }

  get held(): Maybe<NativeCache> {
    return this.block.held;
  }

  /** A new copy. */
  get bytes(): Uint8Array {
    return this.block.read(this.dims);
  }

  /** Copies it out, and releases it. */
  take(): NativeTensor {
    const copy = { type: this.type, dims: [...this.dims], bytes: this.bytes };
    this.release();
    return copy;
  }

  release(): void {
    if (--this.block.tensors === 0) this.block.evict();
  }
}

/** The blocks that one session has written. It holds them weakly, so that dropping their tensors frees them. */
export class KvCaches {
  readonly #byAddress = new Map<number, { block: WeakRef<Block>; lastRun: number }>();
  #runs = 0;

  /** Evicts what neither this run nor the last one uses. Returns whether any feed is in the engine. */
  beginRun(feeds: readonly NativeTensor[]): boolean {
    this.#runs++;
    const fed = new Set<Block>();
    for (const feed of feeds) if (feed instanceof CachedTensor && feed.held) fed.add(feed.block);
    for (const [address, entry] of this.#byAddress) {
      const block = entry.block.deref();
      if (block && fed.has(block)) entry.lastRun = this.#runs;
      if (entry.lastRun < this.#runs - 1) block?.evict();
      if (!block?.held) this.#byAddress.delete(address);
    }
    return fed.size > 0;
  }

  /** An output of the current run. `hold` is called if its memory is new. */
  tensorAt(place: NativePlace, hold: () => NativeCache): CachedTensor {
    const entry = this.#byAddress.get(place.address);
    let block = entry?.block.deref();
    if (!block?.held) {
      block = new Block(hold());
      this.#byAddress.set(place.address, { block: new WeakRef(block), lastRun: this.#runs });
    }
    return new CachedTensor(place, block);
  }

  evictAll(): void {
    for (const { block } of this.#byAddress.values()) block.deref()?.evict();
    this.#byAddress.clear();
  }
}
