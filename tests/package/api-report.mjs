// Describes the installed package's public API, with API Extractor.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { app, exec } from './install.mjs';

export const committedReport = new URL('quant8.api.md', import.meta.url);

export async function reportApi() {
  // The tool takes whatever is under node_modules for another package's.
  cpSync(join(app, 'node_modules', 'quant8', 'dist'), join(app, 'api'), { recursive: true });
  await exec('api-extractor', ['run', '--local']);
  return readFileSync(join(app, 'quant8.api.md'), 'utf8');
}
