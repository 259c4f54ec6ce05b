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
  /** In a model that is already QDQ, a tensor's codes and their real values lead to the same vertex. */
  byName: Map<string, Vertex>;
}

// Their subgraphs read tensors that their own inputs don't list.
const withSubgraphs = ['If', 'Loop', 'Scan'];
const conversions = ['QuantizeLinear', 'DequantizeLinear'];

export function structureOf({ inputs, outputs, nodes, qtypes }: Inspection): Structure {
  const varying = new Set([...inputs.map(({ name }) => name), ...nodes.flatMap((node) => node.outputs)]);
  varying.delete('');
  const terminals = new Set([...inputs, ...outputs].map(({ name }) => name));
  // Of the names around a QDQ pair, the quantizer knows the tensor by one.
  const isKnown = (name: string) => Object.hasOwn(qtypes, name) || terminals.has(name);
  const byName = new Map<string, Vertex>(inputs.map(({ name }) => [name, { name, sources: [], readers: [] }]));
  for (const node of nodes) {
    const sources = node.inputs.filter((name) => varying.has(name));
    const converted = conversions.includes(node.operator) ? byName.get(node.inputs[0] as string) : undefined;
    for (const name of node.outputs.filter(Boolean)) {
      if (sources.length === 0 && !withSubgraphs.includes(node.operator)) {
        varying.delete(name);
      } else if (converted && !(isKnown(name) && isKnown(converted.name))) {
        if (isKnown(name)) converted.name = name;
        byName.set(name, converted);
      } else {
        byName.set(name, { name, node, sources, readers: [] });
      }
    }
  }
  const vertices = [...new Set(byName.values())];
  for (const vertex of vertices) {
    vertex.sources = [...new Set(vertex.sources.flatMap((name) => byName.get(name)?.name ?? []))];
    for (const source of vertex.sources) byName.get(source)?.readers.push(vertex.name);
  }
  return { vertices, byName };
}
