import './plain.js';

globalThis.result.then(postMessage, (error) => postMessage(String(error)));
