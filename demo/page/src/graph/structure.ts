// A model as the graph shows it: one vertex for each tensor that depends on the inputs.
import type { Inspection } from 'quant8';

export type ModelNode = Inspection['nodes'][number];

export interface Vertex {
  name: string;
  /** Absent for an input. */
  node?: ModelNode;
  sources: string[];
  readers: string[];
}

export interface Structure {
  vertices: Vertex[];
  byName: Map<string, Vertex>;
}

// Their subgraphs read tensors that their own inputs don't list.
const withSubgraphs = ['If', 'Loop', 'Scan'];

export function structureOf({ inputs, nodes }: Inspection): Structure {
  const varying = new Set([...inputs.map(({ name }) => name), ...nodes.flatMap(({ outputs }) => outputs)]);
  varying.delete('');
  const byName = new Map<string, Vertex>(inputs.map(({ name }) => [name, { name, sources: [], readers: [] }]));
  for (const node of nodes) {
    const sources = [...new Set(node.inputs)].filter((name) => varying.has(name));
    for (const name of node.outputs.filter(Boolean)) {
      if (sources.length === 0 && !withSubgraphs.includes(node.operator)) varying.delete(name);
      else byName.set(name, { name, node, sources, readers: [] });
    }
  }
  for (const vertex of byName.values()) {
    vertex.sources = vertex.sources.filter((name) => byName.has(name));
    for (const source of vertex.sources) byName.get(source)?.readers.push(vertex.name);
  }
  return { vertices: [...byName.values()], byName };
}
