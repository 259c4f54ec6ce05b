/** Embeds sentences with MiniLM from a folder of models. Also counts the runs that `runtime` made. */
export async function embed({ env, pipeline }, runtime, folder, sentences, options) {
  const { prototype } = runtime.InferenceSession;
  const { run } = prototype;
  let runs = 0;
  prototype.run = function (...args) {
    runs++;
    return run.apply(this, args);
  };
  Object.assign(env, {
    allowLocalModels: true,
    allowRemoteModels: false,
    useBrowserCache: false,
    localModelPath: folder,
  });
  const extractor = await pipeline('feature-extraction', 'minilm', { dtype: 'q8', ...options });
  const embeddings = await extractor(sentences, { pooling: 'mean', normalize: true });
  await extractor.dispose();
  return { runs, embeddings: embeddings.tolist() };
}
