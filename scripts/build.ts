// Builds the package into dist/.
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildFolder, buildTargets, configure } from './cmake.ts';
import { root, run } from './process.ts';

configure();
buildTargets('quant8-fixed', 'quant8-relaxed');

const dist = join(root, 'dist');
rmSync(dist, { recursive: true, force: true });
mkdirSync(join(dist, 'wasm'), { recursive: true });
const [fixedGlue, relaxedGlue] = ['fixed', 'relaxed'].map((build) => {
  const wasm = `quant8-${build}.wasm`;
  copyFileSync(join(buildFolder, wasm), join(dist, 'wasm', wasm));
  return readFileSync(join(buildFolder, `quant8-${build}.mjs`), 'utf8').replaceAll(wasm, 'quant8-fixed.wasm');
});
// One glue file lets a user supply either wasm file without saying which it is.
if (!fixedGlue || fixedGlue !== relaxedGlue) throw new Error('The two wasm builds need different JavaScript glue');
writeFileSync(join(dist, 'wasm', 'glue.js'), fixedGlue);
run('tsc', ['--project', 'web']);
