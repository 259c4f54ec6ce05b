import * as quant8 from 'quant8';
import { check } from './check.js';

globalThis.result = check(quant8);
