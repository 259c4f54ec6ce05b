// Checks all code, tests too. `--fix` formats it instead. Paths limit clang-tidy to those files.
import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { includeFaults } from './includes.ts';
import { capture, root, run } from './process.ts';
import { catch2Folder, emscriptenEnvironment, linter } from './toolchain.ts';

const { values, positionals } = parseArgs({ options: { fix: { type: 'boolean' } }, allowPositionals: true });
const cppFiles = capture('git', ['ls-files', '--cached', '--others', '--exclude-standard', '*.cpp', '*.h'])
  .split('\n')
  .filter((file) => existsSync(join(root, file)));

async function tidyFaults(files: string[]): Promise<string[]> {
  const sysroot = join(capture('em-config', ['CACHE'], emscriptenEnvironment()), 'sysroot');
  const intrinsics = join(capture('em++', ['-print-resource-dir'], emscriptenEnvironment()), 'include');
  // Not the build's own commands, whose precompiled headers only its compiler can read.
  // biome-ignore format: related flags share a line
  const flags = [
    '--target=wasm32-unknown-emscripten', `--sysroot=${sysroot}`, '-isystem', join(sysroot, 'include', 'compat'),
    '-idirafter', intrinsics, '-std=c++20', '-fwasm-exceptions', '-msimd128', '-mrelaxed-simd',
    '-Wall', '-Wextra', '-Wno-missing-field-initializers',
    '-Isrc', '-isystem', 'node_modules/protozero/include', '-isystem', catch2Folder(),
  ];
  const tidy = linter('clang-tidy');
  const queue = files.values();
  const faults: string[] = [];
  const work = async () => {
    for (const file of queue) {
      await promisify(execFile)(tidy, ['--quiet', file, '--', ...flags], { cwd: root, maxBuffer: 2 ** 26 }).catch(
        (error) => faults.push(error.stdout || error.message),
      );
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  return faults;
}

if (values.fix) {
  run(linter('clang-format'), ['-i', ...cppFiles]);
  run(linter('ruff'), ['format', '--quiet', '--no-cache']);
  run('biome', ['check', '--write']);
} else {
  run(linter('clang-format'), ['--dry-run', '--Werror', ...cppFiles]);
  run(linter('ruff'), ['format', '--check', '--quiet', '--no-cache']);
  run(linter('ruff'), ['check', '--quiet', '--no-cache']);
  run('biome', ['ci', '--error-on-warnings']);
  run('tsc', ['--project', 'web', '--noEmit']);
  run('tsc', ['--project', '.']);
  run('tsx', ['scripts/demo.ts', '--check']);
  const faults = [
    ...cppFiles
      .filter((file) => !file.startsWith('tests/'))
      .flatMap((file) => includeFaults(file, readFileSync(join(root, file), 'utf8'))),
    ...(await tidyFaults((positionals.length > 0 ? positionals : cppFiles).filter((file) => file.endsWith('.cpp')))),
  ];
  console.log(faults.join('\n') || 'The linters found nothing.');
  process.exitCode = faults.length > 0 ? 1 : 0;
}
