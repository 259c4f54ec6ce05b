// What bindings/quantizer.cpp exports.
import type { Maybe, NativeQType, NativeTensor, NativeTerminal, Outcome, Pairs } from './native.js';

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

export interface NativeQuantizer {
  createCalibrator(model: Uint8Array): Outcome<NativeCalibrator>;
  resolveQTypes(model: Uint8Array, options: NativeQuantizeOptions): Outcome<NativeReport>;
  quantize(
    model: Uint8Array,
    options: NativeQuantizeOptions,
  ): Outcome<{ report: NativeReport; model: Uint8Array<ArrayBuffer> }>;
}
