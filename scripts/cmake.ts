import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { capture, findIn, root, run } from './process.ts';
import { emscriptenEnvironment } from './toolchain.ts';

export const buildFolder = join(root, 'build', 'wasm');

/** Configures the CMake project if it is new or `definitions` are given. */
export function configure(definitions: string[] = []): void {
  if (definitions.length === 0 && existsSync(join(buildFolder, 'compile_commands.json'))) return;
  const environment = emscriptenEnvironment();
  capture('emcmake', ['cmake', '-S', root, '-B', buildFolder, ...definitions], {
    ...environment,
    CMAKE_GENERATOR: findIn(environment.PATH, 'ninja') ? 'Ninja' : 'Unix Makefiles',
    CMAKE_BUILD_TYPE: 'Release',
  });
}

export function buildTargets(...targets: string[]): void {
  const jobs = String(availableParallelism());
  run('cmake', ['--build', buildFolder, '--parallel', jobs, '--target', ...targets], {
    env: emscriptenEnvironment(),
  });
}
