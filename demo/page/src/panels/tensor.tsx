import type { Force } from 'quant8';
import { formatDecibels, formatShare, own } from '../format.ts';
import { regionsByNode } from '../graph/marks.ts';
import { Segments, TextField, toOptionalNumber } from '../parts/fields.tsx';
import { Panel } from '../parts/panel.tsx';
import { QTypeTag, TensorLink } from '../parts/tensor-link.tsx';
import { type Model, selected, setup } from '../workbench/state.ts';
import { setForce, shown } from '../workbench/update.ts';
import { ChannelScales, Histogram } from './histogram.tsx';

function ForceFields({ tensor }: { tensor: string }) {
  const force = own(setup.value.options.force, tensor) ?? {};
  const set = (changes: Force) => setForce(tensor, { ...force, ...changes });
  const isFloat = force.dtype === 'float32';
  return (
    <fieldset class="force fields">
      <legend>Force its qtype</legend>
      <div class="wide">
        <Segments
          label="Dtype"
          value={force.dtype ?? 'free'}
          options={['free', 'uint8', 'int8', 'uint16', 'int16', 'float32']}
          onChange={(dtype) =>
            dtype === 'float32' ? setForce(tensor, { dtype }) : set({ dtype: dtype === 'free' ? undefined : dtype })
          }
        />
      </div>
      <TextField
        label="Scale"
        placeholder="free"
        disabled={isFloat}
        value={String(force.scale ?? '')}
        onCommit={(text) => set({ scale: toOptionalNumber(text) })}
      />
      <TextField
        label="Zero point"
        placeholder="free"
        disabled={isFloat}
        value={String(force.zeroPoint ?? '')}
        onCommit={(text) => set({ zeroPoint: toOptionalNumber(text) })}
      />
    </fieldset>
  );
}

function Details({ model: { structure, inspection }, name }: { model: Model; name: string }) {
  const { resolution, calibration, comparison, regions } = shown.value;
  const node = structure.byName.get(name)?.node;
  const qtype = own(resolution?.qtypes, name);
  const statistics = own(calibration?.statistics, name);
  const error = comparison?.tensors.find((tensor) => tensor.name === name);
  const region = node && regionsByNode(regions).get(node.name);
  const choice = resolution?.choices.find(({ tensor }) => tensor === name);
  const isFloatData = qtype !== undefined || Object.hasOwn(inspection.qtypes, name);
  return (
    <>
      <div class="tensor-title">
        <h3 class="name">{name}</h3>
        {qtype && <QTypeTag qtype={qtype} />}
      </div>
      {statistics && <Histogram statistics={statistics} qtype={qtype} />}
      {!statistics && Array.isArray(qtype?.scale) && <ChannelScales scales={qtype.scale} dtype={qtype.dtype} />}
      {!calibration && isFloatData && structure.byName.has(name) && (
        <p class="hint">Its histogram shows once samples are calibrated.</p>
      )}
      <dl>
        {node && (
          <>
            <dt>{node.operator} of</dt>
            <dd class="links">
              {[...new Set(node.inputs)].filter(Boolean).map((input) => (
                <TensorLink key={input} name={structure.byName.get(input)?.name ?? input} />
              ))}
            </dd>
          </>
        )}
        {region && (
          <>
            <dt>Region {region.number}</dt>
            <dd class="reason">{region.reason ? `float: ${region.reason}` : region.kind}</dd>
          </>
        )}
        {error && (
          <>
            <dt>SQNR</dt>
            <dd>
              {formatDecibels(error.sqnr)}, with {formatShare(error.clipped)} clipped
            </dd>
          </>
        )}
        {choice && (
          <>
            <dt>Chosen</dt>
            <dd class="reason">{choice.reason}</dd>
          </>
        )}
      </dl>
      {isFloatData && <ForceFields key={name} tensor={name} />}
      {!isFloatData && resolution && <p class="hint">It has no qtype to force.</p>}
    </>
  );
}

export function TensorPanel({ model }: { model: Model }) {
  return (
    <Panel title="Tensor" class="tensor">
      {selected.value !== undefined && <Details model={model} name={selected.value} />}
    </Panel>
  );
}
