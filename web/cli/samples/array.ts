// An array as a file holds it, before it is fitted to a model's input.
import { Tensor, type TensorData, type TensorType } from '../../api.js';
import { invalidInput } from '../../errors.js';
import { formatShape } from '../terminal.js';

export interface StoredArray {
  /** Half floats are widened to float32. */
  data: TensorData;
  dims: number[];
  /** Its own name, in a format that has one. */
  name?: string;
}

export type StoredType = TensorType | 'float16';

export const sizeOf = (dims: readonly number[]) => dims.reduce((product, dim) => product * dim, 1);

/** The constructor of a type's typed array. They all take the same arguments. */
export function arrayTypeOf(type: StoredType): Float32ArrayConstructor {
  return (type === 'float16' ? Uint16Array : new Tensor(type, []).data.constructor) as Float32ArrayConstructor;
}

export function widenHalves(halves: ArrayLike<number>): Float32Array {
  return Float32Array.from(halves, (bits) => {
    const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
    if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
    return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
  });
}

/** `bytes` are little-endian, and must be exactly as many as `dims` need. */
export function fromBytes(type: StoredType, dims: number[], bytes: Uint8Array): StoredArray {
  const ArrayType = arrayTypeOf(type);
  const needed = sizeOf(dims) * ArrayType.BYTES_PER_ELEMENT;
  if (bytes.length !== needed) {
    invalidInput(`${type} ${formatShape(dims)} needs ${needed} bytes of data, but it has ${bytes.length}`);
  }
  // The copy is aligned.
  const data = new ArrayType(new Uint8Array(bytes).buffer);
  return { data: type === 'float16' ? widenHalves(data) : data, dims };
}
