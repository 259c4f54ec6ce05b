import { Checkbox, Select, TextField, toOptionalNumber } from '../parts/fields.tsx';
import { Panel } from '../parts/panel.tsx';
import { type Model, type Options, setup } from '../workbench/state.ts';
import { changeOptions, shown } from '../workbench/update.ts';

const hasSidebar = matchMedia('(min-width: 1200px)').matches;

const indent = (lines: string[]) => lines.map((line) => `  ${line}`);

function codeFor(name: string, { force, ...rest }: Options, hasSamples: boolean): string {
  const field = ([key, value]: [string, unknown]) => `${key}: ${JSON.stringify(value)},`;
  const fieldsOf = (record: object) =>
    Object.entries(record)
      .filter(([, value]) => value !== undefined)
      .map(field);
  const forces = Object.entries(force).flatMap(([tensor, fields]) => [
    `${JSON.stringify(tensor)}: {`,
    ...indent(fieldsOf(fields)),
    '},',
  ]);
  const lines = [
    ...(hasSamples ? ['samples,'] : []),
    ...fieldsOf(rest),
    ...(forces.length > 0 ? ['force: {', ...indent(forces), '},'] : []),
  ];
  return [`await quantize(${JSON.stringify(name)}, {`, ...indent(lines), '});'].join('\n');
}

export function OptionsPanel({ model }: { model: Model }) {
  const { options } = setup.value;
  return (
    <Panel title="Options">
      <div class="fields">
        <Select
          label="Scheme"
          value={options.scheme ?? 'scaled'}
          options={['scaled', 'pow2']}
          onChange={(scheme) => changeOptions({ scheme })}
        />
        <Select
          label="Ranges"
          value={options.method ?? 'auto'}
          options={['auto', 'minmax', 'percentile', 'mse', 'entropy']}
          onChange={(method) => changeOptions({ method })}
        />
        <Select
          label="Activations"
          value={options.activations ?? 'auto'}
          options={['auto', 'dynamic', 'per-row', 'float']}
          onChange={(mode) => changeOptions({ activations: mode === 'auto' ? undefined : mode })}
        />
        <TextField
          label="Target SQNR, dB"
          placeholder="none"
          value={String(options.targetSqnr ?? '')}
          onCommit={(text) => changeOptions({ targetSqnr: toOptionalNumber(text) })}
        />
        <div class="wide">
          <TextField
            label="Nodes to keep in float"
            placeholder="names or globs, with commas"
            value={options.exclude?.join(', ') ?? ''}
            onCommit={(text) => changeOptions({ exclude: text ? text.split(/\s*,\s*/).filter(Boolean) : undefined })}
          />
        </div>
        <Checkbox
          label="Measure sensitivity (slower)"
          value={options.sensitivity !== false}
          onChange={(isOn) => changeOptions({ sensitivity: isOn ? undefined : false })}
        />
      </div>
      <details open={hasSidebar && model.example !== undefined}>
        <summary>The same in code</summary>
        <pre>{codeFor(model.name, options, shown.value.samples !== undefined)}</pre>
      </details>
    </Panel>
  );
}
