import { embed } from './embed.js';

const [location, folder, ...sentences] = process.argv.slice(2);
const ort = await import(location);
// Left unset, this is pointed at a CDN.
ort.env.wasm.wasmPaths = new URL('.', location).href;
ort.env.wasm.numThreads = 1;
globalThis[Symbol.for('onnxruntime')] = ort;
const transformers = await import('@huggingface/transformers');

const options = { device: 'auto', session_options: { executionProviders: ['wasm'] } };
console.log(JSON.stringify(await embed(transformers, ort, folder, sentences, options)));
