import { brief, formatBytes, formatShare } from '../format.ts';
import { Meter } from '../parts/meter.tsx';
import { Panel } from '../parts/panel.tsx';
import { type Model, type Pair, results } from '../workbench/state.ts';
import { shown, update, updating } from '../workbench/update.ts';

interface MeasureProps {
  title: string;
  values: Pair<number> | undefined;
  isStale: boolean;
  format(value: number): string;
  headline(before: number, after: number): string;
}

function Measure({ title, values, isStale, format, headline }: MeasureProps) {
  return (
    <figure class="measure" aria-label={title} aria-busy={isStale && values !== undefined}>
      <figcaption>{title}</figcaption>
      <strong>{values ? headline(...values) : '–'}</strong>
      {['float32', 'quantized'].map((tone, i) => (
        <p key={tone} data-tone={tone}>
          <span>{i === 0 ? 'before' : 'after'}</span> <b>{values ? format(values[i] as number) : '–'}</b>
          <Meter share={values ? (values[i] as number) / Math.max(...values) : 0} />
        </p>
      ))}
    </figure>
  );
}

const ratio = (less: string, more: string) => (before: number, after: number) => {
  // A browser's clock is coarse.
  if (before === 0 || after === 0) return 'too brief to time';
  const factor = Math.max(before / after, after / before).toFixed(1);
  return factor === '1.0' ? 'about equal' : `${factor}× ${after < before ? less : more}`;
};

function points(before: number, after: number): string {
  return after === before ? 'the same' : `${after > before ? '+' : ''}${brief(100 * (after - before))} points`;
}

function save(bytes: Uint8Array<ArrayBuffer>, name: string): void {
  const href = URL.createObjectURL(new Blob([bytes]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function SummaryPanel({ model: { name, bytes, inspection } }: { model: Model }) {
  const { quantized, measurements, samples } = shown.value;
  const current = results.value;
  const isStopped = !updating.activity.value && !current.isComplete && inspection.unsupported.length === 0;
  const tools = (
    <>
      {isStopped && (
        <button type="button" onClick={update}>
          Resume
        </button>
      )}
      <button
        type="button"
        class="primary"
        disabled={!current.quantized}
        onClick={() => current.quantized && save(current.quantized, `${name.replace(/\.onnx$/i, '')}.quant8.onnx`)}
      >
        Download model
      </button>
    </>
  );
  return (
    <Panel title="Before and after" class="summary" tools={tools}>
      <div class="measures">
        <Measure
          title="Size"
          values={quantized && [bytes.length, quantized.length]}
          isStale={!current.quantized}
          format={formatBytes}
          headline={ratio('smaller', 'larger')}
        />
        <Measure
          title="Time"
          values={measurements?.milliseconds}
          isStale={!current.measurements}
          format={(milliseconds) => `${brief(milliseconds)} ms`}
          headline={ratio('faster', 'slower')}
        />
        {samples?.accuracy && (
          <Measure
            title="Accuracy"
            values={measurements?.accuracy}
            isStale={!current.measurements}
            format={formatShare}
            headline={points}
          />
        )}
      </div>
      <p class="hint">
        {samples
          ? `Median time for ${samples.timed.description}, with quant8 running both.`
          : 'Add samples to time both models.'}
      </p>
    </Panel>
  );
}
