// Times quant8 beside onnxruntime-web, LiteRT.js and an earlier release. docs/performance.md gives the method and the options.
import { cpSync, mkdirSync, rmSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { median } from '../common/timing.ts';
import { root, run } from '../scripts/process.ts';
import { peerVersion } from '../tests/support/hosts/peer.ts';
import { withoutRealModels } from '../tests/support/hosts/real-models.ts';
import { writeCases } from './cases.ts';
import { benchFolder, type Engine, engines } from './engines.ts';
import type { Job } from './job.ts';
import type { Measurement } from './measure.ts';
import { liteRtVersion, networksPython } from './networks.ts';
import { timeResolver } from './resolver.ts';

const { values } = parseArgs({
  options: {
    only: { type: 'string', default: '' },
    engine: { type: 'string', multiple: true, default: Object.keys(engines) },
    build: { type: 'string', multiple: true, default: ['fixed', 'relaxed'] },
    seconds: { type: 'string', default: '2' },
    release: { type: 'string' },
    'without-vnni': { type: 'boolean', default: false },
  },
});
const filter = new RegExp(values.only);
const seconds = Number(values.seconds);

rmSync(benchFolder, { recursive: true, force: true });
mkdirSync(benchFolder, { recursive: true });
run('tsc', ['--project', 'bench']);
cpSync(join(root, 'dist'), join(benchFolder, 'copy'), { recursive: true });
if (values.release) {
  // Node.js then finds it by name, as it does the others, which is part of a start.
  const folder = join(benchFolder, 'node_modules', 'release');
  mkdirSync(folder, { recursive: true });
  const archive = resolve(process.env.INIT_CWD ?? '', values.release);
  run('tar', ['--extract', '--strip-components=1', '--file', archive], { cwd: folder });
}
const cases = await writeCases(benchFolder, filter);

const figure = (x: number | undefined) => (x === undefined ? '' : x.toPrecision(x < 1000 ? 3 : 4));
const row = (name: string, ...cells: string[]) =>
  console.log(name.padEnd(36) + cells.map((cell) => cell.padStart(12)).join(''));
const ratio = (x: number) => (Number.isNaN(x) ? '' : `${x.toFixed(2)}x`);
const compared = (name: string, { ours, peer }: Measurement) =>
  row(name, figure(ours), figure(peer), ratio(peer / ours));

async function showTimes(engine: Engine, job: Job): Promise<void> {
  const { kernel, measurements = [] } = await engine.run(job);
  console.log(`\n${await engine.version()}, ${job.settings.simd} build, ${kernel} kernel`);
  row('milliseconds, and ratios to ours', 'quant8', 'peer', 'ratio', 'LiteRT.js', 'release', 'reference');
  const others = ['peer', 'liteRt', 'release', 'reference'] as const;
  const staticRatios: number[][] = [];
  for (const [i, measurement] of measurements.entries()) {
    const name = job.cases[i]?.name as string;
    const ratios = others.map((other) => (measurement[other] ?? Number.NaN) / measurement.ours);
    row(name, figure(measurement.ours), figure(measurement.peer), ...ratios.map(ratio));
    if (/qdq|qoperator/.test(name)) staticRatios.push(ratios);
  }
  const mean = (i: number) =>
    staticRatios.reduce((x, ratios) => x * (ratios[i] as number), 1) ** (1 / staticRatios.length);
  if (staticRatios.length > 1)
    row('static int8 models, geometric mean', '', '', ...others.map((_, i) => ratio(mean(i))));
}

async function showThreads(engine: Engine, job: Job): Promise<void> {
  const chosen = job.cases
    .filter(({ name }) => /yolox.qdq|quantized, 128/.test(name))
    .map(({ reference, ...entry }) => entry);
  if (chosen.length === 0) return;
  const { measurements = [] } = await engine.run({
    ...job,
    kind: 'threads',
    cases: chosen,
    settings: { ...job.settings, numThreads: 2 },
  });
  row('milliseconds', '2 threads', '1 thread', 'ratio');
  for (const [i, measurement] of measurements.entries()) compared(chosen[i]?.name as string, measurement);
}

async function showStart(engine: Engine, job: Job): Promise<void> {
  const kinds: Job['kind'][] = ['our start', 'peer start', ...(job.hasRelease ? ['release start' as const] : [])];
  const outcomes = kinds.map((): Awaited<ReturnType<Engine['run']>>[] => []);
  for (let round = 0; round < 5; round++) {
    for (const [i, kind] of kinds.entries()) outcomes[i]?.push(await engine.run({ ...job, kind }));
  }
  const show = (name: string, field: 'startMilliseconds' | 'peakMegabytes', less: number) => {
    const [ours = 0, peer = 0, release = Number.NaN] = outcomes.map(
      (rounds) => median(rounds.map((outcome) => outcome[field] as number)) - less,
    );
    row(name, figure(ours), figure(peer), ratio(peer / ours), '', ratio(release / ours));
  };
  show('import to first result', 'startMilliseconds', 0);
  if (engine.idleMegabytes) show('its peak memory above idle, MB', 'peakMegabytes', engine.idleMegabytes());
}

console.log(
  `${cpus()[0]?.model}, one thread each. The peer is onnxruntime-web ${peerVersion}, and LiteRT.js is ${liteRtVersion}.`,
);
if (withoutRealModels) console.log(`Skipped the image models: ${withoutRealModels}.`);
if (!networksPython) console.log('Skipped the networks for LiteRT.js, which take Python 3.10 or 3.11 to make.');
for (const name of cases.length > 0 ? values.engine : []) {
  const engine = engines[name]?.(values['without-vnni'] ? ['--no-enable-avx-vnni'] : []);
  if (!engine) throw new Error(`There is no engine ${name}. The engines are ${Object.keys(engines).join(', ')}`);
  for (const simd of values.build as ('fixed' | 'relaxed')[]) {
    const job: Job = { kind: 'times', cases, settings: { simd }, seconds, hasRelease: values.release !== undefined };
    await showTimes(engine, job);
    const first = cases.filter((entry) => entry.name === 'squeezenet.qdq');
    if (first.length > 0) await showStart(engine, { ...job, cases: first });
    await showThreads(engine, job);
  }
}
if (filter.test('resolver')) {
  console.log('\nResolving 10,000 nodes under 100 forces, in milliseconds');
  row('pass-through sets of 15 nodes', figure(await timeResolver(4)));
  row('one set of all the nodes', figure(await timeResolver(Infinity)));
}
