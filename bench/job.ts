// One job in a fresh process or page.
import type * as Quant8 from 'quant8';
import { loadLiteRt } from './litert.ts';
import { type Case, type Files, type Measurement, measure, prepare, readFeeds } from './measure.ts';

export interface Job {
  /**
   * `'times'` interleaves the libraries, and `'threads'` two copies of ours, of which the peer has
   * one thread. The others time a library from its import to its first result.
   */
  kind: 'times' | 'threads' | 'our start' | 'peer start' | 'release start';
  cases: Case[];
  settings: Pick<Quant8.WasmSettings, 'simd' | 'numThreads'>;
  seconds: number;
  /** Whether the benchmark's folder has an earlier package. */
  hasRelease: boolean;
}

export interface Outcome {
  kernel?: string;
  measurements?: Measurement[];
  startMilliseconds?: number;
}

export interface Host extends Files {
  ours: string;
  peer: string;
  release: string;
  /** The URL of its package, in a host that can run it. */
  liteRt?: string;
}

/** One of our packages, with one thread. */
async function loadCopy(specifier: string, { simd }: Job['settings']): Promise<typeof Quant8> {
  const copy: typeof Quant8 = await import(specifier);
  Object.assign(copy.env.wasm, { simd, numThreads: 1 });
  return copy;
}

export async function runJob({ kind, cases, settings, seconds, hasRelease }: Job, host: Host): Promise<Outcome> {
  const load = async (isOurs: boolean) => {
    const library: typeof Quant8 = await import(isOurs ? host.ours : host.peer);
    Object.assign(library.env.wasm, { numThreads: 1 }, isOurs && settings);
    return library;
  };
  const loadRelease = () => loadCopy(host.release, settings);
  if (kind.endsWith('start')) {
    const entry = cases[0] as Case;
    const feeds = await readFeeds(entry, host.read);
    const start = performance.now();
    const library = await (kind === 'release start' ? loadRelease() : load(kind === 'our start'));
    await (await prepare(library, host.locate(entry.model), feeds)).run();
    return { startMilliseconds: performance.now() - start };
  }
  const ours = await load(true);
  const libraries =
    kind === 'threads'
      ? { ours, peer: await loadCopy(new URL('../copy/index.js', import.meta.url).href, settings) }
      : {
          ours,
          peer: await load(false),
          release: hasRelease ? await loadRelease() : undefined,
          liteRt: host.liteRt ? await loadLiteRt(host.liteRt, settings.simd === 'fixed') : undefined,
        };
  const measurements = [];
  for (const entry of cases) measurements.push(await measure(libraries, entry, host, seconds));
  return { kernel: (await ours.engine()).kernel, measurements };
}
