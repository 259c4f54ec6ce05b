// The quantizer's part of the public API.
export type { CalibrateOptions, Calibration, Ranges, Samples } from './calibrate.js';
export { calibrate } from './calibrate.js';
export type { Choice, Conversion, Io, Quantized, QuantizeOptions, Resolution, Warning } from './quantize.js';
export { quantize, resolveQTypes } from './quantize.js';
