import { render } from 'preact';
import { env } from 'quant8';
import { App } from './app.tsx';
import { openExample } from './workbench/open.ts';

env.wasm.proxy = true;
render(<App />, document.body);
void openExample();
