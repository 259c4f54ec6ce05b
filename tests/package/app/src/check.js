/** Quantizes and runs a model, on this thread and then behind the proxy. Returns both outputs. */
export async function check({ env, InferenceSession, quantize, Tensor }, model = 'small.onnx') {
  const feeds = (...values) => ({ x: new Tensor('float32', values, [1, 2]) });
  const outputs = [];
  for (const proxy of [false, true]) {
    env.wasm.proxy = proxy;
    const quantized = await quantize(model, { samples: [feeds(1, 2), feeds(3, -2)] });
    const session = await InferenceSession.create(quantized.model);
    const { y } = await session.run(feeds(1, 2));
    outputs.push(Array.from(y.data, Math.round));
    await session.release();
  }
  return outputs;
}
