// Includes point one way. docs/architecture.md shows the layers.
const belowOps = ['ops', 'kernels', 'graph', 'base'];

const allowed: Record<string, string[]> = {
  base: [],
  kernels: ['base'],
  graph: ['base'],
  onnx: ['graph', 'base'],
  ops: belowOps,
  quant: belowOps,
  passes: belowOps,
  runtime: belowOps,
  api: ['onnx', 'quant', 'passes', 'runtime', ...belowOps],
  bindings: ['api', 'base'],
};

/** A message for each include that breaks the rules, in a file of src/ or bindings/. */
export function includeFaults(path: string, source: string): string[] {
  const folder = path.replace(/^src\//, '').split('/')[0] as string;
  const mayInclude = allowed[folder];
  if (!mayInclude) return [`${path}: ${folder} is not a known layer`];
  return Array.from(source.matchAll(/^\s*#\s*include\s*([<"])([^>"]+)/gm)).flatMap(([, bracket, header = '']) => {
    const target = header.includes('/') ? (header.split('/')[0] as string) : folder;
    const isOurs = bracket === '"' || target in allowed;
    const isAllowed = header.startsWith('emscripten')
      ? folder === 'bindings'
      : !isOurs || target === folder || mayInclude.includes(target);
    return isAllowed ? [] : `${path}: ${folder} may not include ${header}`;
  });
}
