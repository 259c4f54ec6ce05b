// What bindings/ exports. bindings/records.h declares the same fields.
import { type ErrorCode, Quant8Error } from './errors.js';
import type { TensorType } from './tensor.js';

export type Outcome<T> = { code?: undefined; value: T } | { code: ErrorCode; message: string };

export function unwrap<T>(outcome: Outcome<T>): T {
  if (outcome.code !== undefined) throw new Quant8Error(outcome.code, outcome.message);
  return outcome.value;
}

export type Pairs<T> = [string, T][];
type Maybe<T> = T | undefined;

export interface NativeTensor {
  type: TensorType;
  dims: readonly number[];
  bytes: Uint8Array;
}

export interface NativeQType {
  dtype: TensorType;
  scales: number[];
  zeroPoints: number[];
  axis: Maybe<number>;
}

export interface NativeTerminal {
  name: string;
  type: TensorType;
  dims: Maybe<number[]>;
  dimNames: string[];
  qtype: Maybe<NativeQType>;
}

export interface NativeStep {
  operator: string;
  kernel: string;
  layout: string;
  inputs: string[];
  outputs: string[];
  inputQTypes: NativeQType[];
  outputQTypes: NativeQType[];
  region: number;
  sourceNodes: string[];
}

export interface NativeSession {
  inputs(): Outcome<NativeTerminal[]>;
  outputs(): Outcome<NativeTerminal[]>;
  plan(): Outcome<NativeStep[]>;
  run(feeds: NativeTensor[], fetches: number[]): Outcome<NativeTensor[]>;
  profile(feeds: NativeTensor[]): Outcome<number[]>;
  delete(): void;
}

export interface NativeRange {
  min: number;
  max: number;
}

export interface NativeCalibrator {
  inputs(): Outcome<NativeTerminal[]>;
  add(feeds: NativeTensor[]): Outcome<void>;
  ranges(): Outcome<Pairs<NativeRange>>;
  delete(): void;
}

export interface NativeForce {
  dtype: Maybe<string>;
  scale: Maybe<number>;
  zeroPoint: Maybe<number>;
}

export interface NativeQuantizeOptions {
  forces: Pairs<NativeForce>;
  ranges: Pairs<NativeRange>;
  calibrated: Maybe<Pairs<NativeRange>>;
  scheme: number;
  strict: boolean;
  include: Maybe<string[]>;
  exclude: string[];
  exposesCodes: boolean;
  exposed: Pairs<boolean>;
}

export interface NativeReport {
  qtypes: Pairs<NativeQType>;
  conversions: { tensor: string; from: NativeQType; to: NativeQType; reason: string }[];
  warnings: { code: 'CLIPPED' | 'COARSE' | 'SEARCH_LIMIT'; tensor: string; message: string }[];
  choices: { tensor: string; qtype: NativeQType; reason: string }[];
}

export interface NativeInspection {
  opset: number;
  inputs: NativeTerminal[];
  outputs: NativeTerminal[];
  nodes: { name: string; operator: string; inputs: string[]; outputs: string[] }[];
  tensors: string[];
  unsupported: string[];
  qtypes: Pairs<NativeQType>;
  regions: { isQuantized: boolean; nodes: string[]; inputs: string[]; outputs: string[]; reasons: string[] }[];
}

export interface NativeOperand {
  tensor: NativeTensor;
  qtype: NativeQType;
}

export interface NativeMatMulOptions {
  bias: number[];
  rowBias: number[];
  lowest: number;
  highest: number;
  output: Maybe<NativeQType>;
}

export interface NativePacked {
  multiply(a: NativeOperand, options: NativeMatMulOptions): Outcome<NativeOperand>;
  delete(): void;
}

export interface Native {
  createSession(
    model: Uint8Array,
    options: { keep: string[]; fixedDimensions: Pairs<number>; optimizes: boolean },
  ): Outcome<NativeSession>;
  createCalibrator(model: Uint8Array): Outcome<NativeCalibrator>;
  resolveQTypes(model: Uint8Array, options: NativeQuantizeOptions): Outcome<NativeReport>;
  quantize(model: Uint8Array, options: NativeQuantizeOptions): Outcome<{ report: NativeReport; model: Uint8Array<ArrayBuffer> }>;
  inspect(model: Uint8Array): Outcome<NativeInspection>;
  pack(b: NativeOperand): Outcome<NativePacked>;
  matmul(a: NativeOperand, b: NativeOperand, options: NativeMatMulOptions): Outcome<NativeOperand>;
  requantize(x: NativeOperand, qtype: NativeQType, rounding: number): Outcome<NativeOperand>;
  concatenate(inputs: NativeOperand[], axis: number, output: Maybe<NativeQType>, rounding: number): Outcome<NativeOperand>;
  kernelName(): 'relaxed' | 'simd';
  heapBytes(): number;
  usedBytes(): number;
}
