import type { Structure } from './structure.ts';

export interface Point {
  x: number;
  y: number;
}

export interface LayoutRequest {
  /** For each vertex, the indices of those that it reads. */
  sources: number[][];
  size: { width: number; height: number };
}

export interface Layout {
  width: number;
  height: number;
  /** In the order of the vertices. */
  centres: Point[];
  edges: { from: number; to: number; path: string }[];
}

export const vertexSize = { width: 200, height: 26 };
const mostVertices = 4000;

/** Runs in a worker of its own, since a large graph takes seconds. */
export async function layOut({ vertices }: Structure, signal: AbortSignal): Promise<Layout> {
  if (vertices.length > mostVertices) {
    throw new Error(`it has ${vertices.length} tensors, and the limit is ${mostVertices}`);
  }
  const indices = new Map(vertices.map(({ name }, i) => [name, i]));
  const sources = vertices.map((vertex) => vertex.sources.map((name) => indices.get(name) as number));
  const worker = new Worker(new URL('./layout-worker.ts', import.meta.url), { type: 'module' });
  return new Promise<Layout>((resolve, reject) => {
    signal.onabort = () => reject(signal.reason);
    worker.onerror = (event) => {
      event.preventDefault();
      reject(new Error(event.message || "the layout's script didn't load"));
    };
    worker.onmessage = (event) => resolve(event.data);
    worker.postMessage({ sources, size: vertexSize } satisfies LayoutRequest);
  }).finally(() => worker.terminate());
}
