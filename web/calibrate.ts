import { type Calibration, type Method, methods, toCalibration } from './calibration.js';
import { checkFields, choose } from './checks.js';
import { describe, invalidOption } from './errors.js';
import { loadNative } from './loader.js';
import { unwrap } from './native.js';
import { checkProgressOptions, checkSamples, pacer, readSamples, type Samples } from './samples.js';
import { type ModelSource, type ReadOptions, readFields, readModel } from './source.js';

export interface CalibrateOptions extends ReadOptions {
  /** How ranges are picked. `'auto'`, the default, adapts each to the graph and to what the tensor's error costs. */
  method?: Method;
  /** The `percentile` method clips the values above this percentile, and as many at the other end. 99.99 by default. */
  percentile?: number;
}

export const calibrateFields = ['method', 'percentile', ...readFields];

export function checkCalibrateOptions(options: CalibrateOptions): void {
  const { method, percentile } = options;
  choose(method, methods, 'method');
  if (percentile !== undefined && !(typeof percentile === 'number' && percentile > 50 && percentile <= 100))
    invalidOption(`percentile is ${describe(percentile)}, but must be above 50 and at most 100`);
  checkProgressOptions(options);
}

/** Runs the float model on the samples, and records the statistics of every tensor. */
export async function calibrate(
  model: ModelSource,
  samples: Samples,
  options: CalibrateOptions = {},
): Promise<Calibration> {
  checkFields(options, calibrateFields, 'the options of calibrate');
  checkCalibrateOptions(options);
  checkSamples(samples);
  const [bytes, native] = await Promise.all([readModel(model, options), loadNative()]);
  const calibrator = unwrap(native.createCalibrator(bytes));
  try {
    const count = await readSamples(samples, calibrator, 'calibrate', pacer(options));
    return toCalibration(unwrap(calibrator.statistics(options.percentile ?? 99.99)), options.method ?? 'auto', count);
  } finally {
    calibrator.delete();
  }
}
