// The half of a session that lives beside the wasm: on the caller's thread, or in the proxy's worker.
import { entriesOf, isInt32, isRecord, namesOf } from '../base/checks.js';
import { describe, invalidOption, quote } from '../base/errors.js';
import { type Maybe, type NativeStep, type NativeTensor, unwrap } from '../engine/native.js';
import { yieldToStartingThreads } from '../engine/threads.js';
import { type ModelSource, type ReadOptions, readFields } from '../io/source.js';
import { streamModel } from '../io/stream-model.js';
import type { QuantizeOptions } from '../quantize/options.js';
import { quantize } from '../quantize/quantize.js';
import { metadataOf, type ValueMetadata } from './metadata.js';
import { fromNativeQType, type QType } from './qtype.js';
import { Runner } from './runner.js';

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

/** The options that have an effect. */
export const sessionFields = ['quantize', 'keep', 'freeDimensionOverrides', 'graphOptimizationLevel', ...readFields];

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
  /** Each fusion that this step nearly fitted, with the reason why it stayed a step of its own. */
  declined: string[];
  /** For a step inside If, Loop or Scan: such as `'If_0/then_branch'`. */
  subgraph?: string | undefined;
}

export interface ProfiledStep extends PlanStep {
  milliseconds: number;
}

export interface SessionCore {
  inputs: ValueMetadata[];
  outputs: ValueMetadata[];
  metadata?: Record<string, string>;
  /** Whether KV caches can stay in its engine. A tensor's `data` can't wait for another thread. */
  isLocal?: boolean;
  /** A result may be its target, filled. In a browser a new array costs far more than the copy into it. */
  run(
    feeds: NativeTensor[],
    fetches: number[],
    targets?: Maybe<NativeTensor>[],
    keepsCaches?: boolean,
  ): Promise<NativeTensor[]>;
  plan(): Promise<PlanStep[]>;
  profile(feeds: NativeTensor[]): Promise<ProfiledStep[]>;
  release(): Promise<void>;
}

function toPlanStep({ inputQTypes, outputQTypes, ...step }: NativeStep): PlanStep {
  const convert = (qtypes: typeof inputQTypes) => qtypes.map((qtype) => fromNativeQType(qtype));
  return { ...step, qtypes: { inputs: convert(inputQTypes), outputs: convert(outputQTypes) } };
}

function quantizeFirst(model: ModelSource, options: SessionOptions): Promise<Uint8Array> {
  const { quantize: quantizes } = options;
  if (quantizes !== true && !isRecord(quantizes)) {
    invalidOption(`quantize must be true or the options of quantize(), but is ${describe(quantizes)}`);
  }
  const shared = Object.fromEntries(readFields.map((field) => [field, options[field]]));
  return quantize(model, { ...shared, ...(quantizes !== true && quantizes) }).then((result) => result.model);
}

export async function createCore(model: ModelSource, options: SessionOptions): Promise<SessionCore> {
  const settings = {
    keep: namesOf(options.keep ?? [], 'keep'),
    fixedDimensions: entriesOf(options.freeDimensionOverrides, 'freeDimensionOverrides').map(
      ([name, size]): [string, number] =>
        isInt32(size) && size >= 0
          ? [name, size]
          : invalidOption(`dimension ${quote(name)} can't be ${describe(size)}`),
    ),
    optimizes: options.graphOptimizationLevel !== 'disabled',
  };
  const source = options.quantize ? await quantizeFirst(model, options) : model;
  const { handle, runner } = await streamModel(source, options, (native, streamed, outline) => {
    const session = unwrap(native.createSession(streamed, outline, settings));
    return { handle: session, runner: new Runner(native, session) };
  });
  const plan = () => unwrap(handle.plan()).map(toPlanStep);
  return {
    inputs: unwrap(handle.inputs()).map(metadataOf),
    outputs: unwrap(handle.outputs()).map(metadataOf),
    metadata: Object.fromEntries(unwrap(handle.metadata())),
    isLocal: true,
    async run(...args) {
      const results = runner.run(...args);
      return yieldToStartingThreads()?.then(() => results) ?? results;
    },
    plan: async () => plan(),
    async profile(feeds) {
      const times = runner.profile(feeds);
      return plan().map((step, i) => ({ ...step, milliseconds: times[i] as number }));
    },
    release: async () => runner.release(),
  };
}
