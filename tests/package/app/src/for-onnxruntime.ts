// Written for onnxruntime-web. The test changes the import, and nothing else.
import * as ort from 'onnxruntime-web';

ort.env.wasm.numThreads = 1;
ort.env.wasm.simd = true;
ort.env.logLevel = 'error';
ort.env.debug = false;
ort.env.webgpu.powerPreference = 'low-power';

export async function main(model: Uint8Array): Promise<unknown> {
  const options: ort.InferenceSession.SessionOptions = {
    executionProviders: ['wasm'],
    graphOptimizationLevel: 'all',
    executionMode: 'sequential',
    enableCpuMemArena: true,
    freeDimensionOverrides: { batch: 2 },
  };
  const session: ort.InferenceSession = await ort.InferenceSession.create(model, options);
  const x: ort.TypedTensor<'float32'> = new ort.Tensor('float32', [1, 2, 3, 4]);
  const feeds: ort.InferenceSession.FeedsType = { [session.inputNames[0]]: x.reshape([2, 2]) };
  const runOptions: ort.InferenceSession.RunOptions = { tag: 'first', logSeverityLevel: 3 };
  const all: ort.InferenceSession.ReturnType = await session.run(feeds, runOptions);
  const some = await session.run(feeds, ['twice']);
  const y: ort.OnnxValue = all.y;
  const type: ort.Tensor.Type = y.type;
  const result = {
    names: [session.inputNames, session.outputNames, Object.keys(some)],
    metadata: session.inputMetadata,
    y: [
      type,
      y.dims,
      y.size,
      y.location,
      y instanceof ort.Tensor,
      Array.from((await y.getData(false)) as Float32Array),
    ],
    twice: Array.from(some.twice.data as Float32Array),
  };
  y.dispose();
  await session.release();
  return result;
}
