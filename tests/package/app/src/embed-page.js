import * as transformers from '@huggingface/transformers';
import * as quant8 from 'quant8';
import { embed } from './embed.js';

globalThis.embed = (sentences) => embed(transformers, quant8, '/models/', sentences);
