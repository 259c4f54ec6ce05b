// Builds the package into dist/. QUANT8_PREBUILT names another build's dist/wasm, to use in place of compiling.
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rollup } from 'rollup';
import { minify } from 'terser';
import { findMemoryImport } from '../web/engine/memory-import.ts';
import { buildFolder, buildTargets, configure } from './cmake.ts';
import { capture, root, run } from './process.ts';
import { emscriptenEnvironment } from './toolchain.ts';

const dist = join(root, 'dist');

/** Generated code changes with the toolchain, so a patch that finds nothing to change fails the build. */
function patch(code: string, pattern: RegExp | string, replacement: string): string {
  const patched = code.replaceAll(pattern, replacement);
  if (patched === code) throw new Error(`Emscripten's glue no longer holds ${pattern}, which scripts/build.ts patches`);
  return patched;
}

/** The glue names a file, which it never loads but bundlers would look for. */
function dropWasmUrl(glue: string): string {
  return patch(glue, /new URL\("quant8\.wasm",\s*import\.meta\.url\)\.href/g, '""');
}

/** webpack 5.114's minifier swaps the two pops in embind's runDestructors, so that a pointer is called. */
function guardAgainstMinifiers(glue: string): string {
  const twoPops = /var ptr\s*=\s*destructors\.pop\(\);\s*var del\s*=\s*destructors\.pop\(\);/g;
  return patch(glue, twoPops, 'var [del, ptr] = destructors.splice(-2);');
}

/** Browsers refuse to decode text from shared memory, which threads use. */
function copyBeforeDecoding(glue: string): string {
  const patched = patch(glue, /(?<=\.decode\(\w+\.)subarray/g, 'slice');
  const missed = patched.match(/\.decode\((?!\w+\.slice\().{0,40}/);
  if (missed) throw new Error(`Emscripten's glue may decode shared memory in ${missed[0]}`);
  return patched;
}

/** The loader falls back to one thread in silence, so it would hide a file whose memory it can't share. */
function checkMemoryImport(name: string, wasm: Uint8Array): void {
  const memory = findMemoryImport(wasm);
  if (memory?.maximum === undefined || memory.isShared) {
    throw new Error(`${name} must import a memory that has a maximum and isn't shared`);
  }
}

/** The licences of what is compiled into the wasm files. */
function notices(): string {
  const emscripten = capture('em-config', ['EMSCRIPTEN_ROOT'], emscriptenEnvironment());
  const licences = {
    protozero: join(root, 'node_modules', 'protozero', 'LICENSE.md'),
    'protozero, in code from Folly': join(root, 'node_modules', 'protozero', 'LICENSE.from_folly'),
    Emscripten: join(emscripten, 'LICENSE'),
    musl: join(emscripten, 'system', 'lib', 'libc', 'musl', 'COPYRIGHT'),
  };
  return Object.entries(licences)
    .map(([name, file]) => `# ${name}\n\n${readFileSync(file, 'utf8')}`)
    .join('\n');
}

function compileWasm(): Map<string, Buffer | string> {
  configure();
  buildTargets('quant8-fixed', 'quant8-relaxed');
  const files = new Map<string, Buffer | string>();
  const [fixedGlue, relaxedGlue] = ['fixed', 'relaxed'].map((build) => {
    const wasm = `quant8-${build}.wasm`;
    const bytes = readFileSync(join(buildFolder, `quant8-${build}.min.wasm`));
    checkMemoryImport(wasm, bytes);
    files.set(wasm, bytes);
    return patch(readFileSync(join(buildFolder, `quant8-${build}.mjs`), 'utf8'), wasm, 'quant8.wasm');
  });
  // One glue file lets a user supply either wasm file without saying which it is.
  if (!fixedGlue || fixedGlue !== relaxedGlue) throw new Error('The two wasm builds need different JavaScript glue');
  files.set('NOTICES.md', notices());
  // Apps import onnxruntime-web's files for their URLs. Under an alias they get these, which the loader passes over.
  files.set('empty.wasm', Buffer.from('\0asm\x01\0\0\0')).set('empty.mjs', 'export default {};\n');
  return files.set('glue.js', copyBeforeDecoding(guardAgainstMinifiers(dropWasmUrl(fixedGlue))));
}

function readFolder(folder: string): Map<string, Buffer> {
  return new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
}

/**
 * Loading the entry's modules one by one takes a fifth of the time to a first result. The workers and the command
 * line still use them, each in a realm of its own.
 */
async function bundleEntry(): Promise<void> {
  const entry = join(dist, 'index.js');
  const bundle = await rollup({
    input: entry,
    // A bare import would break the package in a page that has no bundler.
    onwarn(warning) {
      throw new Error(`The entry can't be bundled: ${warning.message}`);
    },
  });
  const { output } = await bundle.generate({ generatedCode: { preset: 'es2015' } });
  await bundle.close();
  // Less text downloads and parses sooner. Functions and classes keep their names, for stack traces.
  const { code } = await minify(output[0].code, {
    module: true,
    compress: false,
    keep_classnames: true,
    keep_fnames: true,
  });
  writeFileSync(entry, code as string);
}

/** `require` gets the same ES module, but TypeScript wants declarations that are marked as CommonJS. */
function writeCommonJsEntry(): void {
  const folder = join(dist, 'cjs');
  const files = readdirSync(dist, { recursive: true, encoding: 'utf8' });
  for (const name of files.filter((file) => file.endsWith('.d.ts') && !file.startsWith('cli'))) {
    cpSync(join(dist, name), join(folder, name));
  }
  writeFileSync(join(folder, 'package.json'), '{ "type": "commonjs" }\n');
  writeFileSync(join(folder, 'index.js'), "Object.assign(exports, require('../index.js'));\n");
}

const wasmFiles = process.env.QUANT8_PREBUILT ? readFolder(process.env.QUANT8_PREBUILT) : compileWasm();
rmSync(dist, { recursive: true, force: true });
mkdirSync(join(dist, 'wasm'), { recursive: true });
for (const [name, contents] of wasmFiles) writeFileSync(join(dist, 'wasm', name), contents);
run('tsc', ['--project', 'web']);
await bundleEntry();
chmodSync(join(dist, 'cli', 'main.js'), 0o755);
writeCommonJsEntry();
