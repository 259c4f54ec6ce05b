// Where jobs run. Each gets a fresh process or a fresh browser.
import { join } from 'node:path';
import { capture, root } from '../scripts/process.ts';
import { nodeExecutables } from '../scripts/toolchain.ts';
import { isolationHeaders, launchChromium, serve } from '../tests/support/hosts/browser.ts';
import type { Job, Outcome } from './job.ts';
import { liteRtPackages } from './networks.ts';

export const benchFolder = join(root, 'build', 'bench');

export interface Engine {
  version(): Promise<string>;
  run(job: Job): Promise<Outcome & { peakMegabytes?: number }>;
  idleMegabytes?(): number;
}

const nodePath = nodeExecutables().at(-1) as string;
// Through a shell, since a process that this one forked would start with its peak memory.
const inNode = (...args: string[]) => JSON.parse(capture('sh', ['-c', '"$@"; exit $?', 'sh', nodePath, ...args]));
const nodeHost = join(benchFolder, 'bench', 'node-host.js');

const node = (v8Flags: string[]): Engine => ({
  version: async () => `Node.js ${capture(nodePath, ['--version'])}`,
  run: async (job) => inNode(...v8Flags, nodeHost, JSON.stringify(job)),
  idleMegabytes: () => inNode(...v8Flags, nodeHost).peakMegabytes,
});

const chromium = (v8Flags: string[]): Engine => ({
  async version() {
    const browser = await launchChromium();
    await browser.close();
    return `Chromium ${browser.version()}`;
  },
  async run(job) {
    const hasLiteRt = job.kind === 'times' && job.cases.some(({ tflite }) => tflite);
    const folders = {
      '/dist/': join(root, 'dist'),
      '/peer/': join(root, 'node_modules/onnxruntime-web/dist'),
      ...(hasLiteRt && { '/litert/': liteRtPackages() }),
      '/': benchFolder,
    };
    // Isolation also gives the page a finer clock.
    const server = await serve(folders, isolationHeaders);
    const browser = await launchChromium([`--js-flags=${v8Flags.join(' ')}`]);
    try {
      const page = await browser.newPage();
      await page.goto(`${server.url}/blank`);
      const imports = { '@litertjs/wasm-utils': '/litert/wasm-utils/dist/index.js' };
      await page.addScriptTag({ type: 'importmap', content: JSON.stringify({ imports }) });
      // A browser keeps the cores busy for a while after it starts, which is neither library's doing.
      await page.waitForTimeout(1500);
      const host = `{
        ours: '/dist/index.js',
        peer: '/peer/ort.wasm.min.mjs',
        release: '/node_modules/release/dist/index.js',
        liteRt: ${hasLiteRt} ? '/litert/core/' : undefined,
        read: async (file) => (await fetch(file)).bytes(),
        locate: (file) => '/' + file,
      }`;
      return await page.evaluate(
        `import('/bench/job.js').then(({ runJob }) => runJob(${JSON.stringify(job)}, ${host}))`,
      );
    } finally {
      await browser.close();
      server.close();
    }
  },
});

export const engines: Record<string, (v8Flags: string[]) => Engine> = { node, chromium };
