import { GraphPanel } from '../graph/graph-panel.tsx';
import { DigitPanel } from '../panels/digit.tsx';
import { ErrorPanel } from '../panels/error.tsx';
import { ModelPanel } from '../panels/model.tsx';
import { OptionsPanel } from '../panels/options.tsx';
import { ResolutionPanel } from '../panels/resolution.tsx';
import { SamplesPanel } from '../panels/samples.tsx';
import { SummaryPanel } from '../panels/summary.tsx';
import { TensorPanel } from '../panels/tensor.tsx';
import { model } from './state.ts';

export function Workbench() {
  const subject = model.value;
  return (
    <div class={subject?.example ? 'workbench with-digit' : 'workbench'}>
      {subject?.example && <DigitPanel example={subject.example} />}
      {subject && <SummaryPanel model={subject} />}
      <div class="setup">
        <ModelPanel />
        {subject && <SamplesPanel model={subject} />}
        {subject && <OptionsPanel model={subject} />}
      </div>
      {subject && (
        <>
          <GraphPanel model={subject} />
          <div class="details">
            <TensorPanel model={subject} />
            <ResolutionPanel />
          </div>
          <ErrorPanel />
        </>
      )}
    </div>
  );
}
