// Brings the results up to date with the setup, and does only the stages that are missing.
import { batch, computed, signal } from '@preact/signals';
import { calibrate, compare, type Force, InferenceSession, inspect, quantize, resolveQTypes } from 'quant8';
import { interleave } from '../../../../bench/timing.ts';
import { type Step, Task } from '../task.ts';
import { readSamples, type SampleSet } from './samples.ts';
import {
  type Measurements,
  type Model,
  model,
  type Options,
  type Pair,
  type Results,
  results,
  type Setup,
  selected,
  sessions,
  setup,
} from './state.ts';

export const updating = new Task();

/** The last setup that could be quantized, to go back to if a change is refused. */
const accepted = signal<{ setup: Setup; results: Results }>();
const earlier = signal<Results>({});

/** The results, with the earlier ones standing in while work goes on, so that the page doesn't flicker. */
export const shown = computed(() => (updating.activity.value ? { ...earlier.value, ...results.value } : results.value));

function publish(more: Results): void {
  results.value = { ...results.value, ...more };
  if (results.value.quantized) accepted.value = { setup: setup.value, results: results.value };
}

function replaceSessions(next?: Pair<InferenceSession>): void {
  const old = sessions.value ?? [];
  sessions.value = next;
  for (const session of old) void session.release();
}

async function prepareSamples(step: Step, { bytes, inspection, example }: Model): Promise<void> {
  const { files, image, options } = setup.value;
  const samples =
    results.value.samples ??
    (files.length > 0
      ? await step('Reading the samples', () => readSamples(files, inspection.inputs, image))
      : example?.samples);
  publish({ samples });
  if (!samples || results.value.calibration) return;
  const { sensitivity } = options;
  publish({
    calibration: await step('Calibrating', (progress) =>
      calibrate(bytes, samples.calibration, { ...progress, sensitivity }),
    ),
  });
}

async function makeQuantized(step: Step, { bytes }: Model): Promise<Uint8Array> {
  const { samples, calibration } = results.value;
  const { options } = setup.value;
  // A target is searched for by running the model. Without one, the qtypes can be shown before the file is written.
  const isSearch = options.targetSqnr !== undefined;
  const given = { ...options, ...(isSearch ? { samples: samples?.calibration } : { calibration }) };
  if (!isSearch) {
    publish({ resolution: await step('Resolving', (progress) => resolveQTypes(bytes, { ...given, ...progress })) });
  }
  const { model: quantized, ...resolution } = await step('Quantizing', (progress) =>
    quantize(bytes, { ...given, ...progress }),
  );
  publish({ quantized, resolution });
  return quantized;
}

async function measure(pair: Pair<InferenceSession>, samples: SampleSet, signal: AbortSignal): Promise<Measurements> {
  const accuracy = samples.accuracy && ([await samples.accuracy(pair[0]), await samples.accuracy(pair[1])] as const);
  const runs = pair.map((session) => () => {
    signal.throwIfAborted();
    return session.run(samples.timed.feeds);
  });
  return { milliseconds: (await interleave(runs, 0.6)) as [number, number], accuracy };
}

async function work(step: Step, subject: Model): Promise<void> {
  const { bytes, inspection } = subject;
  if (inspection.unsupported.length > 0) throw new Error(`quant8 doesn't run ${inspection.unsupported.join(', ')}`);
  await prepareSamples(step, subject);
  const quantized = results.value.quantized ?? (await makeQuantized(step, subject));
  publish({ regions: (await step('Finding the regions', () => inspect(quantized))).regions });
  const { samples } = results.value;
  if (samples) {
    const pair = await step('Loading both models', () =>
      Promise.all([InferenceSession.create(bytes), InferenceSession.create(quantized)]),
    );
    replaceSessions(pair);
    publish({
      comparison: await step('Comparing', (progress) => compare(bytes, quantized, samples.evaluation, progress)),
    });
    publish({ measurements: await step('Timing', ({ signal }) => measure(pair, samples, signal)) });
  }
  publish({ isComplete: true });
}

function recover(): string {
  if (results.value.quantized) return "The quantized model can't be measured";
  if (!accepted.value) return "The model can't be quantized";
  setup.value = accepted.value.setup;
  results.value = accepted.value.results;
  return 'That change was undone';
}

export function update(): void {
  const subject = model.value;
  if (subject) void updating.run((step) => work(step, subject), recover);
}

export function start(subject: Model, initial: Setup): void {
  batch(() => {
    model.value = subject;
    setup.value = initial;
    selected.value = Object.keys(initial.options.force)[0] ?? subject.structure.vertices[0]?.name;
    results.value = {};
    earlier.value = {};
    accepted.value = undefined;
    replaceSessions();
    update();
  });
}

export function change(changes: Partial<Setup>): void {
  const { samples, calibration } = results.value;
  const keepsSamples = !changes.files && !(changes.image && setup.value.files.length > 0);
  const keepsCalibration = (changes.options ?? setup.value.options).sensitivity === setup.value.options.sensitivity;
  batch(() => {
    earlier.value = shown.value;
    setup.value = { ...setup.value, ...changes };
    results.value = keepsSamples ? { samples, ...(keepsCalibration && { calibration }) } : {};
    update();
  });
}

export const changeOptions = (changes: Partial<Options>) => change({ options: { ...setup.value.options, ...changes } });

/** A force with no fields is taken off. */
export function setForce(tensor: string, force: Force): void {
  const entries = Object.entries({ ...setup.value.options.force, [tensor]: force });
  const kept = entries.filter(([, fields]) => Object.values(fields).some((field) => field !== undefined));
  changeOptions({ force: Object.fromEntries(kept) });
}
