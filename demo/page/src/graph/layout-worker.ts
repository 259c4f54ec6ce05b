import { Graph, layout } from '@dagrejs/dagre';
import type { Layout, LayoutRequest, Point } from './layout.ts';

/** A curve that leaves and reaches each point vertically. */
function pathThrough(points: Point[]): string {
  const segments = points.map(({ x, y }, i) => {
    const before = points[i - 1];
    if (!before) return `M${x},${y}`;
    const middle = (before.y + y) / 2;
    return `C${before.x},${middle} ${x},${middle} ${x},${y}`;
  });
  return segments.join('');
}

self.onmessage = ({ data: { sources, size } }: MessageEvent<LayoutRequest>) => {
  const graph = new Graph().setGraph({ ranksep: 18, nodesep: 28, edgesep: 12, marginx: 24, marginy: 16 });
  const links = sources.flatMap((list, to) => list.map((from) => ({ from, to })));
  for (const i of sources.keys()) graph.setNode(String(i), { ...size });
  for (const { from, to } of links) graph.setEdge(String(from), String(to), {});
  layout(graph);

  const { width = 0, height = 0 } = graph.graph();
  // Dagre puts the branch that comes first in the file on the right.
  const mirror = ({ x, y }: Point) => ({ x: width - x, y });
  const centres = sources.map((_, i) => mirror(graph.node(String(i))));
  const edges = links.map(({ from, to }) => {
    const [start, end] = [centres[from], centres[to]] as [Point, Point];
    // Points alternate between the gaps and the rows. An edge runs straight down through each row that it passes.
    const points: Point[] = graph.edge(String(from), String(to)).points.map(mirror);
    const passed = points.slice(1, -1).filter((_, i) => i % 2 === 1);
    const half = size.height / 2;
    const path = pathThrough([
      { x: start.x, y: start.y + half },
      ...passed.flatMap(({ x, y }) => [-half, half].map((offset) => ({ x, y: y + offset }))),
      { x: end.x, y: end.y - half },
    ]);
    return { from, to, path };
  });
  postMessage({ width, height, centres, edges } satisfies Layout);
};
