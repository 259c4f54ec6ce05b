export * from './api.js';
// For code that is written as `import ort from 'onnxruntime-web'`.
export * as default from './api.js';
