import { Tensor } from 'quant8';

/** A seeded source of random values (xorshift32), so that every failure can be repeated. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  }

  /** From 0 up to, but not including, 1. */
  next(): number {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  }

  /** Both ends are included. */
  integer(lowest: number, highest: number): number {
    return lowest + Math.floor(this.next() * (highest - lowest + 1));
  }

  pick<T>(items: readonly T[]): T {
    return items[this.integer(0, items.length - 1)] as T;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.next() }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }

  floats(dims: number[], lowest = -1, highest = 1): Tensor<'float32'> {
    const data = Float32Array.from({ length: sizeOf(dims) }, () => lowest + this.next() * (highest - lowest));
    return new Tensor('float32', data, dims);
  }

  codes(type: keyof typeof codeLimits, dims: number[]): Tensor {
    const [lowest, highest] = codeLimits[type];
    return new Tensor(
      type,
      Array.from({ length: sizeOf(dims) }, () => this.integer(lowest, highest)),
      dims,
    );
  }
}

export const codeLimits = { uint8: [0, 255], int8: [-128, 127], uint16: [0, 65535], int16: [-32768, 32767] } as const;

export const sizeOf = (dims: readonly number[]) => dims.reduce((product, dim) => product * dim, 1);

export function roundHalfEven(x: number): number {
  return Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}

type Outputs = Record<string, { data: unknown }>;

/** Signal to quantization noise in dB, pooled over every output of every run. */
export function sqnr(references: Outputs[], results: Outputs[]): number {
  let signal = 0;
  let noise = 0;
  references.forEach((reference, run) => {
    for (const [name, { data }] of Object.entries(reference)) {
      const actual = results[run]?.[name]?.data as Float32Array;
      (data as Float32Array).forEach((x, i) => {
        signal += x * x;
        noise += (x - (actual[i] as number)) ** 2;
      });
    }
  });
  return noise === 0 ? Infinity : 10 * Math.log10(signal / noise);
}
