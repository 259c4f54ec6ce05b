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
const conversions = ['QuantizeLinear', 'DequantizeLinear'];

export function structureOf({ inputs, outputs, nodes, qtypes }: Inspection): Structure {
  const varying = new Set([...inputs.map(({ name }) => name), ...nodes.flatMap((node) => node.outputs)]);
  varying.delete('');
  const byName = new Map<string, Vertex>(inputs.map(({ name }) => [name, { name, sources: [], readers: [] }]));
  // In a model that is already QDQ, the codes of a tensor and their real values are shown as that tensor.
  const originals = new Map<string, string>();
  const isOwnTensor = (name: string) => Object.hasOwn(qtypes, name) || outputs.some((output) => output.name === name);
  for (const node of nodes) {
    const read = node.inputs.filter((name) => varying.has(name));
    const sources = [...new Set(read.map((name) => originals.get(name) ?? name))];
    for (const name of node.outputs.filter(Boolean)) {
      if (sources.length === 0 && !withSubgraphs.includes(node.operator)) varying.delete(name);
      else if (conversions.includes(node.operator) && !isOwnTensor(name)) originals.set(name, sources[0] as string);
      else byName.set(name, { name, node, sources, readers: [] });
    }
  }
  for (const vertex of byName.values()) {
    vertex.sources = vertex.sources.filter((name) => byName.has(name));
    for (const source of vertex.sources) byName.get(source)?.readers.push(vertex.name);
  }
  return { vertices: [...byName.values()], byName };
}
