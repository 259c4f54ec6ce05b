import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vite';

const dist = fileURLToPath(new URL('../../dist/', import.meta.url));

export default defineConfig({
  // The files work from any folder of any host.
  base: './',
  resolve: {
    alias: [
      // Not the bundled entry, which would be a second engine beside the inner modules that the page uses.
      { find: /^quant8$/, replacement: `${dist}api.js` },
      { find: /^quant8\//, replacement: dist },
    ],
  },
  worker: { format: 'es' },
  // The page's security policy refuses inlined fonts and scripts.
  build: { outDir: '../../build/demo', emptyOutDir: true, assetsInlineLimit: 0 },
});
