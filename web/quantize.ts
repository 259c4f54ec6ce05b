import { type CalibrateOptions, calibrate, calibrateFields, checkCalibrateOptions } from './calibrate.js';
import { type Calibration, type Ranges, readCalibration, toNativeRanges } from './calibration.js';
import { checkFields, choose, entriesOf, namesOf } from './checks.js';
import { invalidOption, Quant8Error, quote } from './errors.js';
import { loadNative } from './loader.js';
import { type NativeQType, unwrap } from './native.js';
import type { NativeQuantizeOptions, NativeReport } from './native-quantizer.js';
import { type DType, type Force, fromNativeQType, type QType, toNativeForce } from './qtype.js';
import type { Samples } from './samples.js';
import { type ModelSource, readModel } from './source.js';

export type Io = 'float' | 'quantized';

export interface QuantizeOptions extends CalibrateOptions {
  /** Feeds to calibrate on. */
  samples?: Samples;
  /** What `calibrate` returned, in place of the samples. */
  calibration?: Calibration;
  /** Used as given, and overrides the other two tensor by tensor. */
  ranges?: Ranges;
  /** Forces by tensor name or glob. A dtype alone is short for `{ dtype }`. */
  force?: Record<string, Force | DType>;
  /** `'scaled'` by default. */
  scheme?: 'scaled' | 'pow2';
  /** Makes a conflict between forces an error instead of a conversion. */
  strict?: boolean;
  /** Names or globs of the only nodes that may run quantized. */
  include?: string | readonly string[];
  /** Names or globs of nodes that must run in float. */
  exclude?: string | readonly string[];
  /** Whether inputs and outputs keep their types (the default) or expose their codes. */
  io?: Io | Record<string, Io>;
}

/** A tensor is requantized, from and to in the direction that data flows. */
export interface Conversion {
  tensor: string;
  from: QType;
  to: QType;
  reason: string;
}

export interface Warning {
  code: 'CLIPPED' | 'COARSE' | 'SEARCH_LIMIT';
  tensor: string;
  message: string;
}

/** A qtype that the quantizer picked for accuracy. A force on the tensor overrides it. */
export interface Choice {
  tensor: string;
  qtype: QType;
  reason: string;
}

export interface Resolution {
  /** By the float model's tensor names. */
  qtypes: Record<string, QType>;
  conversions: Conversion[];
  warnings: Warning[];
  choices: Choice[];
}

export interface Quantized extends Resolution {
  /** A standard ONNX file in QDQ form. */
  model: Uint8Array<ArrayBuffer>;
}

const fields = [
  'samples',
  'calibration',
  'ranges',
  'force',
  'scheme',
  'strict',
  'include',
  'exclude',
  'io',
  ...calibrateFields,
];

function toNativeOptions(options: QuantizeOptions): NativeQuantizeOptions {
  if ('targetSqnr' in Object(options))
    throw new Quant8Error('UNSUPPORTED', 'targetSqnr is not supported. Force int16 or float32 instead');
  checkFields(options, fields, 'the options of quantize');
  checkCalibrateOptions(options);
  const { calibration, include, exclude = [], io = 'float' } = options;
  if (calibration !== undefined && options.samples !== undefined)
    invalidOption('pass samples or a calibration, not both');
  const isQuantized = (value: unknown) => choose(value, ['float', 'quantized'], 'io') === 1;
  return {
    forces: entriesOf(options.force, 'force').map(([key, force]) => [key, toNativeForce(force, `force ${quote(key)}`)]),
    ranges: toNativeRanges(options.ranges, 'ranges'),
    calibrated: calibration === undefined ? undefined : readCalibration(calibration, options.method).ranges,
    scheme: choose(options.scheme, ['scaled', 'pow2'], 'scheme'),
    strict: choose(options.strict, [false, true], 'strict') === 1,
    include: include === undefined ? undefined : namesOf(include, 'include'),
    exclude: namesOf(exclude, 'exclude'),
    exposesCodes: typeof io === 'string' && isQuantized(io),
    exposed: typeof io === 'string' ? [] : entriesOf(io, 'io').map(([name, value]) => [name, isQuantized(value)]),
  };
}

async function prepare(model: ModelSource, options: QuantizeOptions) {
  const settings = toNativeOptions(options);
  const { samples, onProgress, signal } = options;
  const [bytes, native] = await Promise.all([readModel(model, options), loadNative()]);
  if (samples !== undefined) {
    settings.calibrated = readCalibration(
      await calibrate(bytes, samples, { ...(onProgress && { onProgress }), ...(signal && { signal }) }),
      options.method,
    ).ranges;
  }
  signal?.throwIfAborted();
  return { native, bytes, settings };
}

function toResolution(report: NativeReport, options: QuantizeOptions): Resolution {
  const convert = (qtype: NativeQType) => fromNativeQType(qtype, options.scheme === 'pow2');
  return {
    qtypes: Object.fromEntries(report.qtypes.map(([name, qtype]) => [name, convert(qtype)])),
    conversions: report.conversions.map((entry) => ({ ...entry, from: convert(entry.from), to: convert(entry.to) })),
    warnings: report.warnings,
    choices: report.choices.map((entry) => ({ ...entry, qtype: convert(entry.qtype) })),
  };
}

/** Gives every tensor a qtype that honours every force, with the fewest conversions. */
export async function resolveQTypes(model: ModelSource, options: QuantizeOptions = {}): Promise<Resolution> {
  const { native, bytes, settings } = await prepare(model, options);
  return toResolution(unwrap(native.resolveQTypes(bytes, settings)), options);
}

/** Resolves the qtypes as `resolveQTypes` does, and writes the quantized model. */
export async function quantize(model: ModelSource, options: QuantizeOptions = {}): Promise<Quantized> {
  const { native, bytes, settings } = await prepare(model, options);
  const result = unwrap(native.quantize(bytes, settings));
  return { model: result.model, ...toResolution(result.report, options) };
}
