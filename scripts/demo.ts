// Builds the demo page into build/demo and serves it. `--build` stops at the files, and `--check` only checks types.
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { root, run } from './process.ts';

const { values } = parseArgs({
  options: { build: { type: 'boolean' }, check: { type: 'boolean' }, port: { type: 'string', default: '4173' } },
});
const page = join(root, 'demo', 'page');

function install(): void {
  const lock = join(page, 'package-lock.json');
  const installed = join(page, 'node_modules', '.installed-lock.json');
  if (existsSync(installed) && readFileSync(installed).equals(readFileSync(lock))) return;
  const flags = ['--ignore-scripts', '--engine-strict', '--prefer-offline', '--no-audit', '--no-fund'];
  run('npm', ['ci', ...flags, '--loglevel=error'], { cwd: page });
  copyFileSync(lock, installed);
}

const vite = (...args: string[]) => run(process.execPath, ['node_modules/vite/bin/vite.js', ...args], { cwd: page });

install();
if (values.check) {
  run('tsc', ['--project', page]);
} else {
  vite('build', '--logLevel', 'warn');
  if (values.build) console.log('The demo page is in build/demo. Any static host can serve it.');
  else vite('preview', '--port', values.port);
}
