// A session takes a model as it arrives. The first test reads the heap's size, so it must stay first.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { engine, Tensor } from 'quant8';
import { assertFails, planOf, runOnce, withSession } from '../../support/checks.mjs';
import { Random } from '../../support/numbers.ts';
import { node, scalar } from '../../support/onnx/onnx.ts';
import { build, numbersOf } from '../../support/onnx/onnx-forms.ts';

const random = new Random(9);
const bytesOf = ({ data }) => new Uint8Array(data.buffer);
const usedBytes = async () => (await engine()).usedBytes;

/** A download that arrives in chunks of random sizes, after one of at least `first` bytes. */
function inChunks(bytes, largest, first = 0) {
  let position = 0;
  const pull = (controller) => {
    if (position >= bytes.length) return controller.close();
    const start = position;
    position = Math.max(position + random.integer(1, largest), first);
    controller.enqueue(bytes.slice(start, position));
  };
  return new Response(new ReadableStream({ pull }));
}

test('a model is never in the engine twice, with its weights inside it or beside it', async (context) => {
  const folder = mkdtempSync(join(tmpdir(), 'quant8-streaming-'));
  context.after(() => rmSync(folder, { recursive: true }));
  const names = Array.from({ length: 64 }, (_, i) => `w${i}`);
  const size = names.length * 2 ** 20;
  const save = (file, weights) => {
    const model = build({
      nodes: names.map((name) => node('MatMulInteger', `x ${name}`, `${name}_y`)),
      inputs: { x: ['uint8', 1, 1024] },
      outputs: names.map((name) => `${name}_y`),
      constants: Object.fromEntries(names.map((name, i) => [name, weights(i)])),
    });
    writeFileSync(join(folder, file), model);
    return join(folder, file);
  };
  const data = new Int8Array(size);
  for (const i of names.keys()) data.fill(i, i * 2 ** 20);
  writeFileSync(join(folder, 'beside.data'), data);
  const dims = [1024, 1024];
  const paths = [
    save('inside.onnx', (i) => new Tensor('int8', data.subarray(i * 2 ** 20, (i + 1) * 2 ** 20), dims)),
    save('beside.onnx', (i) => ({ type: 'int8', dims, external: { location: 'beside.data', offset: i * 2 ** 20 } })),
  ];
  const start = (await engine()).heapBytes;
  for (const path of paths) {
    await withSession(path, {}, async (session) => {
      const results = await session.run({ x: new Tensor('uint8', new Uint8Array(1024).fill(1), [1, 1024]) });
      for (const [i, name] of names.entries()) assert.equal(results[`${name}_y`].data[1023], 1024 * i);
      const grown = (await engine()).heapBytes - start;
      assert.ok(grown < 1.3 * size, `the heap grew by ${grown} bytes`);
    });
  }
});

const tensors = {
  initializer: random.floats([1500]),
  inNode: random.codes('int16', [3000]),
  inBranch: random.floats([1100]),
  flags: new Tensor('bool', random.codes('uint8', [5000]).data),
  half: new Tensor(
    'float16',
    Uint16Array.from({ length: 3000 }, (_, i) => i),
  ),
  small: random.floats([3]),
};
const { initializer, flags, half, small } = tensors;
const branch = { nodes: [node('Identity', 'w', 'b')], outputs: ['b'], constants: { w: tensors.inBranch } };
const model = build({
  nodes: [
    node('Constant', '', 'inNode', { value: tensors.inNode }),
    node('If', 'c', 'inBranch', { then_branch: branch, else_branch: branch }),
  ],
  inputs: { c: ['bool'] },
  outputs: { ...Object.fromEntries(Object.keys(tensors).map((name) => [name, null])), half: ['float16', 3000] },
  constants: { initializer, flags, half, small },
});

// Only a file of over 4 MB is cut up. These are an ir_version (field 1), and a doc_string (field 6) of 2^22 bytes.
const longText = Buffer.concat([Uint8Array.of(1 * 8, 10, 6 * 8 + 2, 128, 128, 128, 2), Buffer.alloc(2 ** 22, 'x')]);

for (const [size, lead] of Object.entries({ small: Buffer.alloc(0), large: longText })) {
  const file = new Uint8Array(Buffer.concat([lead, model]));

  test(`tensors anywhere in a ${size} model are read right, however its bytes are cut into chunks`, async () => {
    const downloads = [3, 40, 9000].map((largest) => inChunks(file, largest, lead.length));
    for (const source of [file, new Blob([file]), ...downloads]) {
      const results = await runOnce(source, { c: scalar('bool', 1) });
      for (const [name, tensor] of Object.entries(tensors)) {
        const expected = name === 'flags' ? numbersOf(tensor).map((x) => Math.min(x, 1)) : numbersOf(tensor);
        assert.deepEqual(numbersOf(results[name]), expected, name);
      }
    }
  });

  test(`a ${size} model that is cut short is called truncated, with its length, and leaves nothing behind`, async () => {
    const start = await usedBytes();
    for (let length = lead.length + 100; length < file.length - 100; length += 397) {
      for (const source of [file.subarray(0, length), inChunks(file.subarray(0, length), 9000, lead.length)])
        await assertFails(planOf(source), 'INVALID_MODEL', `truncated: it ends after ${length} bytes`);
    }
    assert.equal(await usedBytes(), start);
  });
}

test('external tensors may overlap, repeat and come in any order', async () => {
  const whole = random.floats([6000]);
  const parts = { last: [4000, 2000], same: [4000, 2000], first: [10, 1500], within: [20, 5], across: [1500, 1200] };
  const constants = Object.fromEntries(
    Object.entries(parts).map(([name, [first, count]]) => [
      name,
      { type: 'float32', dims: [count], external: { location: 'w.data', offset: 4 * first } },
    ]),
  );
  const split = build({ nodes: [], outputs: Object.keys(parts), constants });
  const load = (data) => runOnce(split, {}, { externalData: [{ path: 'w.data', data }] });
  const results = await load(inChunks(bytesOf(whole), 700));
  for (const [name, [first, count]] of Object.entries(parts))
    assert.deepEqual(results[name].data, whole.data.slice(first, first + count), name);
  await assertFails(load(inChunks(bytesOf(whole).subarray(0, 23_999), 700)), 'INVALID_MODEL', 'has only 23999');
});
