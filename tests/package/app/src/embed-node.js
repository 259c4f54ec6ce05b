import * as quant8 from 'quant8';
import { embed } from './embed.js';

globalThis[Symbol.for('onnxruntime')] = quant8;
const transformers = await import('@huggingface/transformers');

const [folder, ...sentences] = process.argv.slice(2);
console.log(JSON.stringify(await embed(transformers, quant8, folder, sentences, { device: 'auto' })));
