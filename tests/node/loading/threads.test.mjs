// How many threads start, and what happens where they can't. Each case has a process of its own.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inProcess } from '../../support/hosts/in-process.mjs';
import { encodeModel, node } from '../../support/onnx/onnx.ts';

/** Returns the number of threads, after a product that is large enough to be shared among them. */
async function threadsWith(settings, { cores = 8, prelude = '' } = {}) {
  const { threads, wrong } = await inProcess(`
    import os from 'node:os';
    import workers from 'node:worker_threads';
    import { engine, env, matmul } from 'quant8';
    os.availableParallelism = () => ${cores};
    if (globalThis.navigator) Object.defineProperty(navigator, 'hardwareConcurrency', { value: ${cores} });
    ${prelude}
    Object.assign(env.wasm, ${JSON.stringify(settings)});
    const { threads } = await engine();
    const filled = (code) => ({ data: new Int8Array(256 * 256).fill(code), dims: [256, 256], qtype: { scale: 1 } });
    const { data } = await matmul(filled(3), filled(-5));
    console.log(JSON.stringify({ threads, wrong: 256 * 256 - data.filter((sum) => sum === -15 * 256).length }));`);
  assert.equal(wrong, 0);
  return threads;
}

test("by default there are half as many as cores, up to four, which is onnxruntime-web's rule", async () => {
  const counts = [];
  for (const cores of [2, 3, 8, 64]) counts.push(await threadsWith({}, { cores }));
  assert.deepEqual(counts, [1, 2, 4, 4]);
  assert.equal(await threadsWith({ proxy: true }), 4);
});

test('a positive whole number is honoured, and any other asks for the default', async () => {
  const counts = [];
  for (const numThreads of [1, 5, 0, 1.5]) counts.push(await threadsWith({ numThreads }, { cores: 4 }));
  assert.deepEqual(counts, [1, 5, 2, 2]);
});

const replacingWorker = (body) => `
  const { Worker } = workers;
  let count = 0;
  workers.Worker = function (url, options) { ${body} };`;

for (const [problem, prelude] of Object.entries({
  'there is no SharedArrayBuffer': 'delete globalThis.SharedArrayBuffer;',
  "the page isn't isolated": 'globalThis.crossOriginIsolated = false;',
  'shared memory is refused': `WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [limits]) {
      if (limits.shared) throw new RangeError('Out of memory');
      return new Memory(limits);
    },
  });`,
  'the last worker is refused': replacingWorker(
    "if (++count === 3) throw new Error('no'); return new Worker(url, options);",
  ),
  "the thread's script is missing": replacingWorker("return new Worker(new URL('lost.js', url), options);"),
  'a thread ends before it answers': replacingWorker("return new Worker('', { ...options, eval: true });"),
  'a thread never answers': `${replacingWorker("return new Worker('setInterval(() => {}, 1000)', { ...options, eval: true });")}
    const wait = setTimeout;
    globalThis.setTimeout = (action, delay, ...args) => wait(action, delay / 100, ...args);`,
})) {
  test(`there is one thread, and no error, if ${problem}`, async () => {
    assert.equal(await threadsWith({}, { prelude }), 1);
  });
}

test('the others do the work of a thread that has died', async () => {
  const prelude = `${replacingWorker('return (globalThis.last = new Worker(url, options));')}
    await engine();
    await last.terminate();`;
  assert.equal(await threadsWith({}, { prelude }), 4);
});

test("a long task on the caller's thread doesn't use up the time that the others have to start", async () => {
  const prelude = `const wait = setTimeout;
    globalThis.setTimeout = (action, delay, ...args) => wait(action, delay / 5, ...args);
    ${replacingWorker(`
      if (++count === 3) setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500));
      return new Worker(url, options);`)}`;
  assert.equal(await threadsWith({}, { prelude }), 4);
});

test('a small model runs before its threads have started, which then join without harm', async () => {
  const model = encodeModel({
    nodes: [node('MatMul', 'x x', 'y')],
    inputs: { x: [256, 256] },
    outputs: { y: [256, 256] },
  });
  const found = await inProcess(`
    import workers from 'node:worker_threads';
    import { engine, env, InferenceSession, Tensor } from 'quant8';
    const held = [];
    ${replacingWorker(`
      const worker = new Worker(url, options);
      worker.postMessage = (...message) => held.push(() => Worker.prototype.postMessage.apply(worker, message));
      return worker;`)}
    env.wasm.numThreads = 3;
    const create = () => InferenceSession.create(Uint8Array.of(${model.join()}));
    const x = new Tensor('float32', new Float32Array(256 * 256).fill(2), [256, 256]);
    const sums = new Set();
    const run = async (session) => (await session.run({ x })).y.data.forEach((sum) => sums.add(sum));
    const early = await create();
    await run(early);
    // A page's workers start only if a loop of runs leaves room for other tasks.
    let hadTurn = false;
    setImmediate(() => (hadTurn = true));
    for (let i = 0; i < 50 && !hadTurn; i++) await run(early);
    const leavesRoom = hadTurn;
    for (const send of held) send();
    const { threads } = await engine();
    for (const session of [await create(), early]) await run(session);
    console.log(JSON.stringify({ leavesRoom, threads, sums: [...sums] }));`);
  assert.deepEqual(found, { leavesRoom: true, threads: 3, sums: [4 * 256] });
});
