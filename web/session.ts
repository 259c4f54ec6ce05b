import { entriesOf, isInt32, isRecord, namesOf } from './checks.js';
import { describe, invalidInput, invalidOption, Quant8Error, quote } from './errors.js';
import { loadNative } from './loader.js';
import { type NativeSession, type NativeStep, type NativeTensor, unwrap } from './native.js';
import { fromNativeQType, type QType } from './qtype.js';
import { type QuantizeOptions, quantize } from './quantize.js';
import { type ModelSource, type ReadOptions, readModel } from './source.js';
import { dataOf, Tensor, type TensorLike, toNativeTensor } from './tensor.js';
import { type Feeds, metadataOf, orderFeeds, type ValueMetadata } from './terminals.js';

export interface SessionOptions extends ReadOptions {
  /** Quantizes the model on load, with these options of `quantize`. */
  quantize?: boolean | QuantizeOptions;
  /** Inner tensors to add to the outputs, as codes with their `qtype` where they are quantized. */
  keep?: string | readonly string[];
  /** Sizes for the inputs' named dimensions. */
  freeDimensionOverrides?: Record<string, number>;
  /** `'disabled'` turns off fusion, and keeps tensors in the model's own layout where it can. */
  graphOptimizationLevel?: 'disabled' | 'basic' | 'extended' | 'layout' | 'all';
  /** onnxruntime-web's other options are accepted, and have no effect. */
  [other: string]: unknown;
}

/** Output names, or an object that maps them to null or to a tensor to fill. */
export type Fetches = readonly string[] | Readonly<Record<string, TensorLike | null>>;

/** Accepted as in onnxruntime-web. None has an effect. */
export type RunOptions = Readonly<Record<string, unknown>>;

export interface PlanStep {
  operator: string;
  /** Such as `'int8-gemm-simd'`. A `'view'` moves no data. */
  kernel: string;
  /** Of the output: `'model'`, `'channels-last'`, or the order of the model's axes in memory. */
  layout: string;
  /** The tensors that carry data, by the model's names. */
  inputs: string[];
  outputs: string[];
  qtypes: { inputs: QType[]; outputs: QType[] };
  /** Its position in `inspect`'s regions. */
  region: number;
  /** The model's nodes whose work it does. */
  sourceNodes: string[];
}

export interface ProfiledStep extends PlanStep {
  milliseconds: number;
}

function toPlanStep({ inputQTypes, outputQTypes, ...step }: NativeStep): PlanStep {
  const convert = (qtypes: typeof inputQTypes) => qtypes.map((qtype) => fromNativeQType(qtype));
  return { ...step, qtypes: { inputs: convert(inputQTypes), outputs: convert(outputQTypes) } };
}

function fill(target: TensorLike, result: NativeTensor, name: string): Tensor {
  const given = toNativeTensor(target, `the fetch ${quote(name)}`);
  if (given.type !== result.type || given.dims.join() !== result.dims.join() || !ArrayBuffer.isView(target.data)) {
    invalidInput(`the fetch ${quote(name)} must be ${result.type} [${result.dims.join(', ')}], in a typed array`);
  }
  given.bytes.set(result.bytes);
  return target as Tensor;
}

/** A loaded model, as in onnxruntime-web. */
export class InferenceSession {
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  #handle: NativeSession | undefined;

  private constructor(handle: NativeSession) {
    this.#handle = handle;
    this.inputMetadata = unwrap(handle.inputs()).map(metadataOf);
    this.outputMetadata = unwrap(handle.outputs()).map(metadataOf);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /** Loads a model and packs its weights. */
  static create(model: ModelSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static async create(
    model: ModelSource,
    options: SessionOptions | number = {},
    byteLength?: number,
    last?: SessionOptions,
  ): Promise<InferenceSession> {
    if (typeof options === 'number') {
      const whole = await readModel(model);
      return InferenceSession.create(
        whole.subarray(options, byteLength === undefined ? undefined : options + byteLength),
        last,
      );
    }
    if (!isRecord(options)) invalidOption(`the options must be an object, but are ${describe(options)}`);
    const { quantize: quantizes, keep = [], signal } = options;
    const settings = {
      keep: namesOf(keep, 'keep'),
      fixedDimensions: entriesOf(options.freeDimensionOverrides, 'freeDimensionOverrides').map(
        ([name, size]): [string, number] =>
          isInt32(size) && size >= 0
            ? [name, size]
            : invalidOption(`dimension ${quote(name)} can't be ${describe(size)}`),
      ),
      optimizes: options.graphOptimizationLevel !== 'disabled',
    };
    const reading = quantizes
      ? quantize(model, { ...(signal && { signal }), ...(quantizes !== true && quantizes) }).then(
          (result) => result.model,
        )
      : readModel(model, options);
    const [bytes, native] = await Promise.all([reading, loadNative()]);
    return new InferenceSession(unwrap(native.createSession(bytes, settings)));
  }

  /** Runs the model. The outputs own their data, which later runs leave alone. */
  run(feeds: Feeds, options?: RunOptions): Promise<Record<string, Tensor>>;
  run(feeds: Feeds, fetches: Fetches, options?: RunOptions): Promise<Record<string, Tensor>>;
  async run(feeds: Feeds, fetches?: Fetches | RunOptions): Promise<Record<string, Tensor>> {
    const handle = this.#live();
    const wanted = this.#wanted(fetches);
    const positions = wanted.map(([name]) => {
      const position = this.outputNames.indexOf(name);
      if (position >= 0) return position;
      return invalidInput(
        `the model has no output ${describe(name)}. The outputs are ${this.outputNames.map(quote).join(', ')}, ` +
          'and the keep option adds inner tensors',
      );
    });
    const results = unwrap(handle.run(orderFeeds(feeds, this.inputNames), positions));
    return Object.fromEntries(
      wanted.map(([name, target], i) => {
        const result = results[i] as NativeTensor;
        const tensor = target
          ? fill(target as TensorLike, result, name)
          : new Tensor(result.type, dataOf(result), result.dims);
        const qtype = this.outputMetadata[positions[i] as number]?.qtype;
        return [name, qtype ? Object.assign(tensor, { qtype }) : tensor];
      }),
    );
  }

  /** The steps that a run takes, in order. */
  async plan(): Promise<PlanStep[]> {
    return unwrap(this.#live().plan()).map(toPlanStep);
  }

  /** The same steps, with the time that each takes on these feeds. */
  async profile(feeds: Feeds): Promise<ProfiledStep[]> {
    const times = unwrap(this.#live().profile(orderFeeds(feeds, this.inputNames)));
    return (await this.plan()).map((step, i) => ({ ...step, milliseconds: times[i] as number }));
  }

  /** Frees its WebAssembly memory now, instead of when it is collected. */
  async release(): Promise<void> {
    this.#handle?.delete();
    this.#handle = undefined;
  }

  #live(): NativeSession {
    if (!this.#handle) throw new Quant8Error('RELEASED', 'the session was released. Create a new one');
    return this.#handle;
  }

  // As in onnxruntime-web, an object that names no output is the run's options.
  #wanted(fetches: Fetches | RunOptions | undefined): [string, unknown][] {
    if (Array.isArray(fetches)) {
      if (fetches.length === 0) invalidInput('fetches is empty. Leave it out to get every output');
      return fetches.map((name) => [name, null]);
    }
    if (fetches !== undefined && !isRecord(fetches))
      invalidInput(`fetches must list output names, but is ${describe(fetches)}`);
    const entries = Object.entries(fetches ?? {});
    return entries.some(([name]) => this.outputNames.includes(name))
      ? entries
      : this.outputNames.map((name) => [name, null]);
  }
}
