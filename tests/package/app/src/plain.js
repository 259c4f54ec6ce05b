import * as quant8 from '../node_modules/quant8/dist/index.js';
import { check } from './check.js';

globalThis.result = check(quant8, '/public/small.onnx');
