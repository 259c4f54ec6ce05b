import { checkFields, choose, entriesOf, isIterable, isRecord, numbersOf } from './checks.js';
import { describe, invalidOption, Quant8Error, quote } from './errors.js';
import { loadNative } from './loader.js';
import { type Pairs, unwrap } from './native.js';
import type { NativeRange } from './native-quantizer.js';
import { type ModelSource, type ReadOptions, readFields, readModel } from './source.js';
import { type Feeds, orderFeeds } from './terminals.js';

export type Samples = Iterable<Feeds> | AsyncIterable<Feeds>;

/** `[min, max]` by tensor name. */
export type Ranges = Record<string, readonly [number, number]>;

/** Plain data, which can be saved as JSON and used in place of the samples. */
export interface Calibration {
  version: 1;
  method: 'minmax';
  /** How many samples it saw. */
  samples: number;
  ranges: Ranges;
}

export interface CalibrateOptions extends ReadOptions {
  /** Both give each tensor's least and greatest value. */
  method?: 'auto' | 'minmax';
}

export const calibrateFields = ['method', ...readFields];

export function checkCalibrateOptions({ method, onProgress, signal }: CalibrateOptions): void {
  if (choose(method, ['auto', 'minmax', 'percentile', 'mse', 'entropy'], 'method') > 1) {
    throw new Quant8Error('UNSUPPORTED', `method ${describe(method)} is not supported. Use 'minmax'`);
  }
  if (onProgress !== undefined && typeof onProgress !== 'function') invalidOption('onProgress must be a function');
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function')
    invalidOption('signal must be an AbortSignal');
}

export function toNativeRanges(ranges: unknown, what: string): Pairs<NativeRange> {
  return entriesOf(ranges, what).map(([name, range]) => {
    const [min, max, extra] = numbersOf(range, `${what}: ${quote(name)}`);
    if (min === undefined || max === undefined || extra !== undefined)
      invalidOption(`${what}: ${quote(name)} must be [min, max]`);
    return [name, { min, max }];
  });
}

export function rangesOf(calibration: Calibration): Pairs<NativeRange> {
  if (!isRecord(calibration) || !isRecord(calibration.ranges)) {
    invalidOption(
      `calibration must be what calibrate() returned, or its parsed JSON, but is ${describe(calibration)} without ranges`,
    );
  }
  if ((calibration.version ?? 1) !== 1) {
    invalidOption(
      `calibration has version ${describe(calibration.version)}, and this release reads version 1. Update quant8`,
    );
  }
  return toNativeRanges(calibration.ranges, 'calibration');
}

/** Returns a function that lets timers and input events run, if they haven't for a while. */
function pacer(): () => Promise<void> {
  let last = performance.now();
  return async () => {
    if (performance.now() - last < 50) return;
    await new Promise((resolve) => setTimeout(resolve));
    last = performance.now();
  };
}

/** Runs the float model on the samples, and records the range of every tensor. */
export async function calibrate(
  model: ModelSource,
  samples: Samples,
  options: CalibrateOptions = {},
): Promise<Calibration> {
  checkFields(options, calibrateFields, 'the options of calibrate');
  checkCalibrateOptions(options);
  if (!isIterable(samples) && !(Symbol.asyncIterator in Object(samples))) {
    invalidOption(`samples must be an iterable of feeds, such as [{ input: tensor }], but are ${describe(samples)}`);
  }
  const { onProgress, signal } = options;
  const [bytes, native] = await Promise.all([readModel(model, options), loadNative()]);
  const calibrator = unwrap(native.createCalibrator(bytes));
  try {
    const names = unwrap(calibrator.inputs()).map((input) => input.name);
    const total = Array.isArray(samples) && { total: samples.length };
    const pause = pacer();
    let done = 0;
    for await (const feeds of samples) {
      signal?.throwIfAborted();
      try {
        unwrap(calibrator.add(orderFeeds(feeds, names)));
      } catch (error) {
        throw error instanceof Quant8Error ? new Quant8Error(error.code, `sample ${done}: ${error.message}`) : error;
      }
      done++;
      onProgress?.({ stage: 'calibrate', done, ...total });
      await pause();
    }
    signal?.throwIfAborted();
    if (done === 0)
      invalidOption('samples is empty. Calibration needs at least one, and a generator can be read only once');
    // Adding 0 turns -0, which JSON can't hold, into 0.
    const ranges = unwrap(calibrator.ranges()).map(([name, { min, max }]) => [name, [min + 0, max + 0]]);
    return { version: 1, method: 'minmax', samples: done, ranges: Object.fromEntries(ranges) };
  } finally {
    calibrator.delete();
  }
}
