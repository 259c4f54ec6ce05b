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

export type Read = (file: string) => Promise<Uint8Array<ArrayBuffer>>;

export async function prepare({ InferenceSession, Tensor }: Library, model: string, { feeds }: Case, read: Read) {
  const tensors: Record<string, Quant8.Tensor> = {};
  for (const [name, { type, dims, file }] of Object.entries(feeds)) {
    const arrayType = new Tensor(type, [], [0]).data.constructor as Float32ArrayConstructor;
    tensors[name] = new Tensor(type, new arrayType((await read(file)).slice().buffer), dims);
  }
  const session = await InferenceSession.create(await read(model), { logSeverityLevel: 3 });
  return { run: () => session.run(tensors), release: () => session.release() };
}

export async function measure(
  ours: Library,
  peer: Library,
  entry: Case,
  read: Read,
  seconds: number,
): Promise<Measurement> {
  const sessions = [await prepare(ours, entry.model, entry, read), await prepare(peer, entry.model, entry, read)];
  if (entry.floatModel) sessions.push(await prepare(ours, entry.floatModel, entry, read));
  const times = await interleave(
    sessions.map(({ run }) => run),
    seconds,
  );
  for (const { release } of sessions) await release();
  return { ours: times[0] as number, peer: times[1] as number, float: times[2] };
}
