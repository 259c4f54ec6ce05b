import { signal } from '@preact/signals';
import logo from './logo.svg';
import { DropTarget } from './parts/drop-target.tsx';
import { TaskStatus } from './parts/task-status.tsx';
import { Search, searching } from './search/search.tsx';
import { openFiles, opening } from './workbench/open.ts';
import { updating } from './workbench/update.ts';
import { Workbench } from './workbench/workbench.tsx';

const tabs = [
  { hash: '#workbench', title: 'Workbench' },
  { hash: '#search', title: 'Semantic search' },
];

const currentHash = () => (location.hash === '#search' ? '#search' : '#workbench');
const tab = signal(currentHash());
addEventListener('hashchange', () => {
  tab.value = currentHash();
});

function receive(files: Promise<File[]>): void {
  location.hash = '#workbench';
  void openFiles(files);
}

export function App() {
  return (
    <>
      <header class="masthead">
        <h1>
          <img src={logo} alt="" width="28" height="28" />
          quant8
        </h1>
        <nav aria-label="Pages">
          {tabs.map(({ hash, title }) => (
            <a key={hash} href={hash} aria-current={tab.value === hash ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <p>Quantize an ONNX model and run it in int8. Nothing leaves your browser.</p>
      </header>
      <main>
        <div hidden={tab.value !== '#workbench'}>
          <Workbench />
        </div>
        <div hidden={tab.value !== '#search'}>
          <Search />
        </div>
      </main>
      <div class="statuses">
        <TaskStatus task={opening} />
        <TaskStatus task={updating} />
        <TaskStatus task={searching} />
      </div>
      <DropTarget onDrop={receive} />
    </>
  );
}
