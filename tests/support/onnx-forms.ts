// Writes the forms of ONNX that onnx.ts leaves out: subgraphs, functions, narrow types, external data and damage.
import protobuf from 'protobufjs';
import { Tensor } from 'quant8';
import type { Node } from './onnx.ts';

const { root } = protobuf.parse(`
  syntax = "proto2";
  message Model {
    optional int64 irVersion = 1; optional Graph graph = 7; repeated Opset opsets = 8; repeated Function functions = 25;
  }
  message Entry { optional string key = 1; optional string value = 2; }
  message Opset { optional string domain = 1; optional int64 version = 2; }
  message Function {
    optional string name = 1; repeated string inputs = 4; repeated string outputs = 5; repeated string parameters = 6;
    repeated Node nodes = 7; repeated Opset opsets = 9; optional string domain = 10; repeated Attribute defaults = 11;
    optional string overload = 13;
  }
  message Graph {
    repeated Node nodes = 1; optional string name = 2; repeated Data initializers = 5;
    repeated Info inputs = 11; repeated Info outputs = 12;
  }
  message Node {
    repeated string inputs = 1; repeated string outputs = 2; optional string name = 3; optional string op = 4;
    repeated Attribute attributes = 5; optional string domain = 7; optional string overload = 8;
  }
  message Attribute {
    optional string name = 1; optional float f = 2; optional int64 i = 3; optional string s = 4; optional Data t = 5;
    optional Graph g = 6; repeated float floats = 7; repeated int64 ints = 8; optional int32 type = 20;
    optional string reference = 21;
  }
  message Data {
    repeated int64 dims = 1; optional int32 type = 2; repeated float floats = 4 [packed = true];
    repeated int32 int32s = 5 [packed = true]; repeated int64 int64s = 7 [packed = true]; optional string name = 8;
    optional bytes raw = 9; repeated double doubles = 10 [packed = true]; repeated uint64 uint64s = 11 [packed = true];
    repeated Entry external = 13; optional int32 location = 14;
  }
  message Info { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional int32 type = 1; optional Shape shape = 2; }
  message Shape { repeated Dim dims = 1; }
  message Dim { optional int64 value = 1; optional string name = 2; }
`);
const Model = root.lookupType('Model');

// biome-ignore format: a table
export const typeNumbers: Record<string, number> = {
  float32: 1, uint8: 2, int8: 3, uint16: 4, int16: 5, int32: 6, int64: 7, string: 8, bool: 9, float16: 10,
  float64: 11, uint32: 12, uint64: 13, bfloat16: 16, uint4: 21, int4: 22,
};

/** A tensor, or the fields of a TensorProto. */
type Data = Tensor | { type: string; dims: unknown[]; external?: Record<string, unknown>; [field: string]: unknown };
/** A type and then dims, such as `['int64', 2, 'n']`. The type defaults to float32. Null declares nothing. */
type Declaration = (number | string)[] | null | { type: string };

export interface Graph {
  nodes: Node[];
  inputs?: Record<string, Declaration>;
  /** A list may name a value twice. */
  outputs: Record<string, Declaration> | string[];
  constants?: Record<string, Data>;
}

/** Functions are in the domain `local`. */
export interface LocalFunction {
  inputs: string[];
  outputs: string[];
  nodes: Node[];
  parameters?: string[];
  defaults?: Record<string, unknown>;
}

function encodeData(name: string, data: Data) {
  const type = typeNumbers[data.type];
  if (data instanceof Tensor) {
    const { buffer, byteOffset, byteLength } = data.data;
    return { name, type, dims: data.dims, raw: new Uint8Array(buffer, byteOffset, byteLength) };
  }
  const external = Object.entries(data.external ?? {}).map(([key, value]) => ({ key, value: String(value) }));
  return { ...data, name, type, external, ...(data.external && { location: 1 }) };
}

function encodeAttribute([name, value]: [string, unknown]): object {
  if (typeof value === 'number' || typeof value === 'bigint') return { name, type: 2, i: String(value) };
  if (typeof value === 'string') return { name, type: 3, s: value };
  if (Array.isArray(value)) return { name, type: 7, ints: value.map(String) };
  const given = value as Record<string, unknown>;
  if ('reference' in given) return { name, ...given };
  if ('nodes' in given) return { name, type: 5, g: encodeGraph(value as Graph) };
  if ('dims' in given) return { name, type: 4, t: encodeData('', value as Data) };
  return 'float' in given ? { name, type: 1, f: given.float } : { name, type: 6, floats: given.floats };
}

function encodeInfo([name, declared]: [string, Declaration]) {
  if (!declared) return { name };
  if ('type' in declared) return { name, type: { tensor: { type: typeNumbers[declared.type] } } };
  const type = typeNumbers[declared[0] as string];
  const dims = declared.slice(type ? 1 : 0).map((dim) => (typeof dim === 'number' ? { value: dim } : { name: dim }));
  return { name, type: { tensor: { type: type ?? typeNumbers.float32, shape: { dims } } } };
}

const encodeNode = (node: Node) => ({
  ...node,
  attributes: Object.entries(node.attributes ?? {}).map(encodeAttribute),
});

function encodeGraph({ nodes, inputs = {}, outputs, constants = {} }: Graph) {
  return {
    name: 'test',
    nodes: nodes.map(encodeNode),
    initializers: Object.entries(constants).map(([name, data]) => encodeData(name, data)),
    inputs: Object.entries(inputs).map(encodeInfo),
    outputs: Array.isArray(outputs) ? outputs.map((name) => ({ name })) : Object.entries(outputs).map(encodeInfo),
  };
}

export function build(model: Graph & { opset?: number; functions?: Record<string, LocalFunction> }): Uint8Array {
  const opsets = [{ domain: '', version: model.opset ?? 21 }];
  if (model.functions) opsets.push({ domain: 'local', version: 1 });
  const functions = Object.entries(model.functions ?? {}).map(([name, definition]) => ({
    ...definition,
    name,
    domain: 'local',
    opsets,
    nodes: definition.nodes.map(encodeNode),
    defaults: Object.entries(definition.defaults ?? {}).map(encodeAttribute),
  }));
  return Model.encode(Model.fromObject({ irVersion: 10, graph: encodeGraph(model), opsets, functions })).finish();
}

/** The value of a float16, by IEEE 754's formula. */
export function fromFloat16(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const finite = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  return (exponent < 31 ? finite : fraction ? Number.NaN : Infinity) * (bits >> 15 ? -1 : 1);
}

/** The float16 tensor whose values are nearest to zero's side of these. */
export function halves(values: ArrayLike<number>, dims?: readonly number[]): Tensor {
  const truncate = (x: number) => {
    let bits = 0;
    for (let bit = 0x4000; bit > 0; bit >>= 1) if (fromFloat16(bits | bit) <= Math.abs(x)) bits |= bit;
    return x < 0 ? bits | 0x8000 : bits;
  };
  return new Tensor('float16', Uint16Array.from(values, truncate), dims);
}

export function nibbles(type: 'int4' | 'uint4', values: number[], dims = [values.length]): Tensor {
  const pair = (_: unknown, i: number) => ((values[2 * i] as number) & 15) | ((values[2 * i + 1] ?? 0) << 4);
  const length = Math.ceil(values.length / 2);
  return new Tensor(type, type === 'int4' ? Int8Array.from({ length }, pair) : Uint8Array.from({ length }, pair), dims);
}

/** A tensor's elements as plain numbers, whatever its type. */
export function numbersOf({ type, data, size }: Tensor): number[] {
  const { buffer, byteOffset, length } = data;
  if (type === 'float16') return Array.from(new Uint16Array(buffer, byteOffset, length), fromFloat16);
  if (type !== 'int4' && type !== 'uint4') return Array.from(data as Int32Array, Number);
  return Array.from({ length: size }, (_, i) => {
    const nibble = (Number(data[i >> 1]) >> (4 * (i % 2))) & 15;
    return type === 'int4' && nibble > 7 ? nibble - 16 : nibble;
  });
}
