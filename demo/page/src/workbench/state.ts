// What the workbench holds. `open.ts` and `update.ts` change it, and the panels show it.
import { signal } from '@preact/signals';
import type {
  Calibration,
  Comparison,
  Force,
  InferenceSession,
  Inspection,
  QuantizeOptions,
  Region,
  Resolution,
} from 'quant8';
import type { Structure } from '../graph/structure.ts';
import type { Example } from './example.ts';
import type { ImageSettings } from './images.ts';
import type { SampleSet } from './samples.ts';

export interface Model {
  name: string;
  bytes: Uint8Array;
  inspection: Inspection;
  structure: Structure;
  example?: Example;
}

export interface Options
  extends Pick<QuantizeOptions, 'scheme' | 'method' | 'activations' | 'sensitivity' | 'targetSqnr'> {
  force: Record<string, Force>;
  exclude?: string[];
}

/** All that the user has chosen for a model. */
export interface Setup {
  files: File[];
  /** Absent if no input takes images. */
  image?: ImageSettings;
  options: Options;
}

/** For the float model, then the quantized one. */
export type Pair<T> = readonly [T, T];

export interface Measurements {
  milliseconds: Pair<number>;
  accuracy?: Pair<number>;
}

/** Filled in from the top, as the work goes on. */
export interface Results {
  samples?: SampleSet;
  calibration?: Calibration;
  resolution?: Resolution;
  quantized?: Uint8Array<ArrayBuffer>;
  regions?: Region[];
  comparison?: Comparison;
  measurements?: Measurements;
  isComplete?: boolean;
}

export const model = signal<Model>();
export const setup = signal<Setup>({ files: [], options: { force: {} } });
/** Always of the present setup. */
export const results = signal<Results>({});
export const sessions = signal<Pair<InferenceSession>>();
export const selected = signal<string>();
