// Finds or installs the tools that npm does not carry. versions.json pins them.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { capture, findOnPath, run } from './process.ts';
import versions from './versions.json' with { type: 'json' };

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'quant8');
const conda = findOnPath('micromamba', 'mamba', 'conda');

/** A cache folder that `install` fills once. An interrupted install starts over. */
function cached(name: string, pins: string[], install: (folder: string) => void): string {
  const digest = createHash('sha256').update(pins.join()).digest('hex').slice(0, 8);
  const folder = join(cache, `${name}-${digest}`);
  const stamp = join(folder, 'quant8-complete');
  if (!existsSync(stamp)) {
    console.error(`Installing ${pins.join(', ')} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    install(folder);
    writeFileSync(stamp, '');
  }
  return folder;
}

/** The prefix that holds a group of conda-forge packages, if there is a conda client. */
export function condaPrefix(group: keyof typeof versions.conda): string | undefined {
  if (!conda) return undefined;
  const pins = versions.conda[group];
  const flags = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
  return cached(group, pins, (prefix) => run(conda, ['create', ...flags, '-p', prefix, ...pins]));
}

function withPath(folder: string, extra: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  return { ...process.env, ...extra, PATH: folder + delimiter + process.env.PATH };
}

function hasRecentEmcc(): boolean {
  const emcc = findOnPath('emcc');
  if (!emcc) return false;
  const version = capture(emcc, ['-dumpversion']);
  return version.localeCompare(versions.emscripten, 'en', { numeric: true }) >= 0;
}

/** An environment with `emcmake` and `cmake` on its PATH. */
export function emscriptenEnvironment(): NodeJS.ProcessEnv {
  if (hasRecentEmcc()) return process.env;
  const prefix = condaPrefix('build');
  // conda-forge's Emscripten pins a Binaryen that is too old for its own -O3.
  if (prefix) return withPath(join(prefix, 'bin'), { EM_BINARYEN_ROOT: condaPrefix('binaryen') });
  const emsdk = cached('emsdk', [`emsdk ${versions.emscripten}`], (folder) => {
    run('git', ['clone', '--depth=1', 'https://github.com/emscripten-core/emsdk.git', folder]);
    run(join(folder, 'emsdk'), ['install', versions.emscripten]);
    run(join(folder, 'emsdk'), ['activate', versions.emscripten]);
  });
  return withPath(join(emsdk, 'upstream', 'emscripten'));
}

function pythonWith(group: keyof typeof versions.pip): string {
  const pins = versions.pip[group];
  const prefix =
    condaPrefix(group) ??
    cached(`python-${group}`, pins, (folder) => {
      run('python3', ['-m', 'venv', folder]);
      run(join(folder, 'bin', 'pip'), ['install', '--quiet', ...pins]);
    });
  return join(prefix, 'bin', 'python');
}

/** A Python interpreter that can import `onnx`. */
export const onnxPython = () => pythonWith('test');

/** One that can import `huggingface_hub`. */
export const hubPython = () => pythonWith('hub');

/** The folder that holds catch2/catch.hpp, which is version 2. */
export function catch2Folder(): string {
  const folders = [condaPrefix('test'), '/usr', '/usr/local'].flatMap((prefix) =>
    prefix ? join(prefix, 'include') : [],
  );
  const found = folders.map((folder) => join(folder, 'catch2', 'catch.hpp')).find(existsSync);
  if (!found) throw new Error('The C++ tests need Catch2 2.13. Install it, or put micromamba on PATH');
  // On its own, so that the host's other headers stay out of a wasm build.
  return cached('catch2', [found], (folder) => cpSync(found, join(folder, 'catch2', 'catch.hpp')));
}

/** A program from PATH, by any of its names. As root on Debian, a missing one is installed. */
export function debianProgram(packageName: string, ...names: string[]): string | undefined {
  if (!findOnPath(...names) && process.getuid?.() === 0 && findOnPath('apt-get')) {
    run('apt-get', ['update', '-qq']);
    run('apt-get', ['install', '-qqy', '--no-install-recommends', packageName]);
  }
  return findOnPath(...names);
}

/** Chromium from Playwright's cache or from PATH. It is installed if neither has it. */
export function chromiumExecutable(): string {
  const own = chromium.executablePath();
  const found = existsSync(own) ? own : debianProgram('chromium', 'chromium', 'chromium-browser', 'google-chrome');
  if (!found) run('playwright-core', ['install', 'chromium']);
  return found ?? own;
}

/** A linter from conda-forge, else from PATH. */
export function linter(name: string): string {
  const prefix = condaPrefix('lint');
  return prefix ? join(prefix, 'bin', name) : name;
}

/** The oldest and newest supported Node.js, or just this one where conda can't supply them. */
export function nodeExecutables(): string[] {
  const paths = ([20, 26] as const).map((major) => {
    const isCurrent = Number.parseInt(process.versions.node, 10) === major;
    const prefix = isCurrent ? undefined : condaPrefix(`node${major}`);
    return prefix ? join(prefix, 'bin', 'node') : process.execPath;
  });
  return [...new Set(paths)];
}
