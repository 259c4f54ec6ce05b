// NumPy's .npy files: https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html
import type { Tensor, TensorType } from '../../api.js';
import { joinBytes, viewBytes } from '../../base/bytes.js';
import { invalidInput, quote } from '../../base/errors.js';
import { fromBytes, type StoredArray } from './array.js';

const magic = Uint8Array.from('\x93NUMPY', (character) => character.charCodeAt(0));

// biome-ignore format: a table
const types: Record<string, TensorType> = {
  b1: 'bool', f2: 'float16', f4: 'float32', f8: 'float64',
  i1: 'int8', i2: 'int16', i4: 'int32', i8: 'int64',
  u1: 'uint8', u2: 'uint16', u4: 'uint32', u8: 'uint64',
};

/** In Fortran order the first index changes fastest. */
function toRowMajor({ data, dims }: StoredArray): StoredArray {
  const reordered = data.slice();
  const index = dims.map(() => 0);
  const strides = dims.map((_, axis) => dims.slice(axis + 1).reduce((product, dim) => product * dim, 1));
  for (let from = 0, to = 0; from < data.length; from++) {
    reordered[to] = data[from] as number;
    for (let axis = 0; axis < dims.length; axis++) {
      const next = ((index[axis] as number) + 1) % (dims[axis] as number);
      to += (next - (index[axis] as number)) * (strides[axis] as number);
      index[axis] = next;
      if (next > 0) break;
    }
  }
  return { data: reordered, dims };
}

function readHeader(file: Uint8Array) {
  if (file.length < 12 || magic.some((byte, i) => file[i] !== byte))
    invalidInput("it isn't a file that numpy.save wrote");
  const view = new DataView(file.buffer, file.byteOffset);
  const [first, length] = file[6] === 1 ? [10, view.getUint16(8, true)] : [12, view.getUint32(8, true)];
  const start = first + length;
  const header = new TextDecoder().decode(file.subarray(first, Math.min(start, 2 ** 16)));
  const shape = /'shape':\s*\(([\d\s,L]*)\)/.exec(header)?.[1] ?? invalidInput('its header is damaged');
  const [, byteOrder, code = 'structured'] = /'descr':\s*'([<>|=]?)([^']*)'/.exec(header) ?? [];
  const dims = (shape.match(/\d+/g) ?? []).map(Number);
  return { start, dims, byteOrder, code, isFortranOrder: /'fortran_order':\s*True/.test(header) };
}

/** Undefined for an array that no input could take, such as one of strings. */
export function shapeOfNpy(file: Uint8Array): number[] | undefined {
  const { dims, code } = readHeader(file);
  return Object.hasOwn(types, code) ? dims : undefined;
}

export function readNpy(file: Uint8Array): StoredArray {
  const { start, dims, byteOrder, code, isFortranOrder } = readHeader(file);
  if (!Object.hasOwn(types, code)) {
    invalidInput(`its dtype is ${quote(code)}. Save an array of floats, integers or booleans, with one shape for all`);
  }
  const stored = file.subarray(start);
  // Widths are powers of two, so this reverses the bytes of each element.
  const flip = Number(code[1]) - 1;
  const bytes = byteOrder === '>' ? stored.map((_, i) => stored[i ^ flip] as number) : stored;
  const array = fromBytes(types[code] as TensorType, dims, bytes);
  return isFortranOrder ? toRowMajor(array) : array;
}

export function writeNpy({ type, data, dims }: Tensor): Uint8Array {
  const code = Object.keys(types).find((known) => types[known] === type) ?? invalidInput(`NumPy has no type ${type}`);
  const fields = `{'descr': '<${code}', 'fortran_order': False, 'shape': (${dims.map((dim) => `${dim},`).join(' ')})}`;
  // The data starts at a multiple of 64 bytes.
  const header = `${fields.padEnd(Math.ceil((fields.length + 11) / 64) * 64 - 11)}\n`;
  const versionAndLength = Uint8Array.of(1, 0, header.length & 255, header.length >> 8);
  return joinBytes([magic, versionAndLength, new TextEncoder().encode(header), viewBytes(data)]);
}
