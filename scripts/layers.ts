// Includes and imports point one way, those of types too. docs/architecture.md says what each layer is for.
import { posix } from 'node:path';

const belowOps = ['src/ops', 'src/kernels', 'src/graph', 'src/base'];

/** What each layer may use. Outside web/, the package is imported by its name, as its users do. */
const layers: Record<string, string[]> = {
  'src/base': [],
  'src/kernels': ['src/base'],
  'src/graph': ['src/base'],
  'src/onnx': ['src/graph', 'src/base'],
  'src/ops': belowOps,
  'src/quant': belowOps,
  'src/passes': belowOps,
  'src/runtime': belowOps,
  'src/api': ['src/onnx', 'src/quant', 'src/passes', 'src/runtime', ...belowOps],
  bindings: ['src/api', 'src/base'],
  web: [],
  common: [],
  scripts: ['web'],
  'demo/example': [],
  demo: ['demo/example', 'common'],
  'tests/support': ['demo/example', 'scripts', 'common', 'dist'],
  bench: ['tests/support', 'demo/example', 'scripts', 'common'],
  tests: ['tests/support', 'demo', 'demo/example', 'scripts', 'common', 'dist'],
  dist: [],
};

/**
 * The rooms of a layer, from the bottom up. A room may use those before it, and those in its own string, which are
 * parts of one subject. `.` stands for the layer's loose files that aren't named.
 */
const rooms: Record<string, string[]> = {
  'src/kernels': [
    'simd',
    'elementwise move',
    'gemm winograd pairs conv',
    'rows',
    'blocked',
    'attention',
    'calibration',
  ],
  'src/ops': ['core', 'image linear quantized', 'math transformer', 'tensor', 'control'],
  'src/quant': ['. prepare calibrate resolve target tune export', 'search'],
  'src/api': ['. search'],
  web: [
    'base',
    '.',
    'engine wasm',
    'image',
    'io',
    'session quantize proxy',
    'api api.ts',
    'cli index.ts quant8-worker.ts quant8-thread.ts',
  ],
};

/** Their job is to join the rooms of their layer. */
const gatherers = ['src/kernels/simd/select.cpp', 'src/ops/core/load.cpp'];

const isCpp = (path: string) => /\.(cpp|h)$/.test(path);
const layerOf = (path: string) => Object.keys(layers).find((layer) => path.startsWith(`${layer}/`));

/** Its room's place in `rooms`, or -1. */
function heightOf(path: string, layer: string): number {
  const [room = '', ...inside] = path.slice(layer.length + 1).split('/');
  if (!isCpp(path) && !rooms[layer]) return 0;
  const find = (name: string) => (rooms[layer] ?? ['.']).findIndex((names) => names.split(' ').includes(name));
  return find(room) < 0 && inside.length === 0 ? find('.') : find(room);
}

/** The files of the project that one uses, and any of Emscripten's headers. */
function usedBy(path: string, sources: Map<string, string>): string[] {
  const source = sources.get(path) as string;
  const beside = (name: string) => posix.join(posix.dirname(path), name);
  if (isCpp(path)) {
    return Array.from(source.matchAll(/^\s*#\s*include\s*[<"]([^>"]+)/gm)).flatMap(([, name = '']) =>
      name.startsWith('emscripten') ? name : ([`src/${name}`, beside(name)].find((file) => sources.has(file)) ?? []),
    );
  }
  return Array.from(source.matchAll(/\b(?:from|import)\s*\(?\s*['"](\.[^'"?]*)/g), ([, name = '']) => {
    const written = ['.ts', '.tsx', '.d.ts'].map((ending) => beside(name).replace(/(\.js)?$/, ending));
    return written.find((file) => sources.has(file)) ?? beside(name);
  });
}

function mayUse(path: string, layer: string, target: string): boolean {
  if (target.startsWith('emscripten')) return layer === 'bindings';
  const other = layerOf(target);
  if (other !== layer)
    return other === undefined ? target === 'package.json' : (layers[layer] as string[]).includes(other);
  return gatherers.includes(path) || heightOf(target, layer) <= heightOf(path, layer);
}

function findCircles(uses: Map<string, string[]>): string[] {
  const circles: string[] = [];
  const seen = new Set<string>();
  const visit = (path: string, trail: string[]) => {
    if (trail.includes(path)) circles.push(`a circle: ${[...trail.slice(trail.indexOf(path)), path].join(' → ')}`);
    if (seen.has(path)) return;
    seen.add(path);
    for (const target of uses.get(path) ?? []) visit(target, [...trail, path]);
  };
  for (const path of uses.keys()) visit(path, []);
  return circles;
}

/** A message for each fault among these files, which are given as their paths and their text. */
export function layerFaults(sources: Map<string, string>): string[] {
  const uses = new Map(Array.from(sources.keys(), (path) => [path, [...new Set(usedBy(path, sources))]]));
  const faults = [...uses].flatMap(([path, targets]) => {
    const layer = layerOf(path);
    if (!layer || heightOf(path, layer) < 0) return `${path} is in no layer or room that scripts/layers.ts knows`;
    return targets.filter((target) => !mayUse(path, layer, target)).map((target) => `${path} may not use ${target}`);
  });
  return [...faults, ...findCircles(uses)];
}
