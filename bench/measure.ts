// Times cases in whatever engine it is loaded into, so it imports neither library.
import type * as Quant8 from 'quant8';
import { interleave } from './timing.ts';

/** What both libraries offer. */
export type Library = Pick<typeof Quant8, 'InferenceSession' | 'Tensor'>;

export interface Case {
  name: string;
  /** Files in the benchmark's folder. */
  model: string;
  floatModel?: string;
  feeds: Record<string, { type: Quant8.TensorType; dims: number[]; file: string }>;
}

export interface Measurement {
  ours: number;
  peer: number;
  /** Our time on the float original. */
  float: number | undefined;
}

/** Reaches the files in the benchmark's folder. */
export interface Files {
  read(file: string): Promise<Uint8Array<ArrayBuffer>>;
  locate(file: string): string;
}

export async function readFeeds({ feeds }: Case, read: Files['read']) {
  const readFeed = async ([name, { file, ...form }]: [string, Case['feeds'][string]]) => ({
    name,
    ...form,
    bytes: await read(file),
  });
  return Promise.all(Object.entries(feeds).map(readFeed));
}

/** `model` is a path or a URL. */
export async function prepare(
  { InferenceSession, Tensor }: Library,
  model: string,
  feeds: Awaited<ReturnType<typeof readFeeds>>,
) {
  const tensors: Record<string, Quant8.Tensor> = {};
  for (const { name, type, dims, bytes } of feeds) {
    const arrayType = new Tensor(type, [], [0]).data.constructor as Float32ArrayConstructor;
    tensors[name] = new Tensor(type, new arrayType(bytes.slice().buffer), dims);
  }
  const session = await InferenceSession.create(model, { logSeverityLevel: 3 });
  return { run: () => session.run(tensors), release: () => session.release() };
}

export async function measure(
  ours: Library,
  peer: Library,
  entry: Case,
  { read, locate }: Files,
  seconds: number,
): Promise<Measurement> {
  const feeds = await readFeeds(entry, read);
  const sessions = [await prepare(ours, locate(entry.model), feeds), await prepare(peer, locate(entry.model), feeds)];
  if (entry.floatModel) sessions.push(await prepare(ours, locate(entry.floatModel), feeds));
  const times = await interleave(
    sessions.map(({ run }) => run),
    seconds,
  );
  for (const { release } of sessions) await release();
  return { ours: times[0] as number, peer: times[1] as number, float: times[2] };
}
