import type { ComponentChildren } from 'preact';
import { count } from '../format.ts';
import { Panel } from '../parts/panel.tsx';
import { QTypeTag, TensorLink } from '../parts/tensor-link.tsx';
import { results, setup } from '../workbench/state.ts';
import { setForce, shown } from '../workbench/update.ts';

interface GroupProps<T> {
  noun: string;
  entries: T[];
  isOpen?: boolean;
  children(entry: T): ComponentChildren;
}

function Group<T>({ noun, entries, isOpen = true, children }: GroupProps<T>) {
  if (entries.length === 0) return null;
  return (
    <details open={isOpen}>
      <summary>{count(entries.length, noun)}</summary>
      <ul class="entries" aria-label={`${noun}s`}>
        {entries.map((entry, i) => (
          <li key={i}>{children(entry)}</li>
        ))}
      </ul>
    </details>
  );
}

export function ResolutionPanel() {
  const { resolution } = shown.value;
  const { conversions = [], warnings = [], choices = [] } = resolution ?? {};
  return (
    <Panel title="Resolution" class="resolution">
      <div class="scrolling" aria-busy={resolution && !results.value.resolution}>
        {resolution && conversions.length === 0 && <p class="hint">No conversions are needed.</p>}
        <Group noun="conversion" entries={conversions}>
          {({ tensor, from, to, reason }) => (
            <>
              <i class="badge converted" /> <TensorLink name={tensor} /> <QTypeTag qtype={{ dtype: from.dtype }} /> to{' '}
              <QTypeTag qtype={to} />
              <p>{reason}</p>
            </>
          )}
        </Group>
        <Group noun="warning" entries={warnings}>
          {({ code, tensor, message }) => (
            <>
              <i class="badge warned" /> {tensor && <TensorLink name={tensor} />} <b>{code}</b>
              <p>{message}</p>
            </>
          )}
        </Group>
        <Group noun="force" entries={Object.entries(setup.value.options.force)}>
          {([tensor, force]) => (
            <>
              <button
                type="button"
                class="link remove"
                aria-label={`Remove the force on ${tensor}`}
                onClick={() => setForce(tensor, {})}
              >
                Remove
              </button>
              <i class="badge forced" /> <TensorLink name={tensor} /> <QTypeTag qtype={force} />
            </>
          )}
        </Group>
        <Group noun="accuracy choice" entries={choices} isOpen={false}>
          {({ tensor, qtype, reason }) => (
            <>
              <TensorLink name={tensor} /> <QTypeTag qtype={qtype} />
              <p>{reason}</p>
            </>
          )}
        </Group>
      </div>
    </Panel>
  );
}
