export type { ConcatenateOptions, MatMulOptions, Operand, PackedOperand, Result, Rounding } from './arithmetic.js';
export { concatenate, matmul, pack, requantize } from './arithmetic.js';
export { type Env, env, type WasmSettings } from './env.js';
export { type ErrorCode, Quant8Error } from './errors.js';
export { type ImageOptions, imageToTensor } from './image.js';
export type { ToImageOptions } from './image-export.js';
export type { FromImageOptions, ImageSource } from './image-source.js';
export type { Inspection, Region } from './inspect.js';
export type { Limits } from './limits.js';
export type { EngineInfo } from './loader.js';
export { type OperatorInfo, supportedOperators } from './operators.js';
export type { Pixels } from './pixels.js';
export type { Progress, ProgressOptions } from './progress.js';
export type { DType, Force, QType, QTypeLike } from './qtype.js';
export * from './quantizer.js';
// These take the place of the quantizer's functions of the same names.
export { calibrate, compare, engine, inspect, quantize, resolveQTypes } from './routed.js';
export type { Fetches, RunOptions } from './session.js';
export { InferenceSession } from './session.js';
export type { PlanStep, ProfiledStep, SessionOptions } from './session-core.js';
export type { ExternalData, ModelSource, ReadOptions } from './source.js';
export {
  Tensor,
  type Tensor as OnnxValue,
  type Tensor as TypedTensor,
  type TensorData,
  type TensorLike,
  type TensorType,
} from './tensor.js';
export type { Feeds, ValueMetadata } from './terminals.js';
