import { Checkbox, FileButton, Select, TextField, toNumber } from '../parts/fields.tsx';
import { Panel } from '../parts/panel.tsx';
import type { ImageSettings } from '../workbench/images.ts';
import { openFiles } from '../workbench/open.ts';
import { sampleExtensions } from '../workbench/samples.ts';
import { type Model, setup } from '../workbench/state.ts';
import { change, shown } from '../workbench/update.ts';

const presets: Record<string, Pick<ImageSettings, 'mean' | 'std'>> = {
  '0 to 1': { mean: [0], std: [255] },
  '0 to 255': { mean: [0], std: [1] },
  '−1 to 1': { mean: [127.5], std: [127.5] },
  ImageNet: { mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375] },
};

const toNumbers = (text: string) =>
  text
    .replace(/^[[(]|[\])]$/g, '')
    .split(/\s*,\s*|\s+/)
    .map(toNumber);

function toSize(text: string): ImageSettings['size'] {
  const [, height, width = height] = /^(\d+)(?:\s*[x×,]\s*(\d+))?$/i.exec(text) ?? [];
  if (!height) throw new Error('Enter a side, or a height and a width, such as 480 × 640');
  return [Number(height), Number(width)];
}

function ImageFields({ image }: { image: ImageSettings }) {
  const set = (changes: Partial<ImageSettings>) => change({ image: { ...image, ...changes } });
  const preset = Object.entries(presets).find(
    ([, { mean, std }]) => `${mean} ${std}` === `${image.mean} ${image.std}`,
  )?.[0];
  return (
    <div class="fields">
      <TextField
        label="Height × width"
        value={image.size.join(' × ')}
        onCommit={(text) => set({ size: toSize(text) })}
      />
      <Select label="Layout" value={image.layout} options={['NCHW', 'NHWC']} onChange={(layout) => set({ layout })} />
      <Select label="Order" value={image.order} options={['RGB', 'BGR', 'gray']} onChange={(order) => set({ order })} />
      <Select
        label="Values"
        value={preset ?? 'custom'}
        options={[...Object.keys(presets), ...(preset ? [] : ['custom'])]}
        onChange={(name) => set({ ...presets[name] })}
      />
      <TextField label="Mean" value={image.mean.join(', ')} onCommit={(text) => set({ mean: toNumbers(text) })} />
      <TextField label="Deviation" value={image.std.join(', ')} onCommit={(text) => set({ std: toNumbers(text) })} />
      <Checkbox label="Keep the aspect ratio" value={image.letterbox} onChange={(letterbox) => set({ letterbox })} />
      <p class="wide hint">
        Values are (pixel − mean) / deviation, with pixels from 0 to 255. Match how the model was trained.
      </p>
    </div>
  );
}

export function SamplesPanel({ model }: { model: Model }) {
  const { files, image } = setup.value;
  const none = 'None yet, so any qtypes that the model lacks are found at run time. Add images, .npy or .npz.';
  return (
    <Panel title="Samples">
      <p>{shown.value.samples?.description ?? (files.length > 0 || model.example ? 'Not read yet.' : none)}</p>
      <div class="row">
        <FileButton label="Open samples…" accept={sampleExtensions.join()} multiple onPick={openFiles} />
        {files.length > 0 && (
          <button type="button" onClick={() => change({ files: [] })}>
            Remove
          </button>
        )}
      </div>
      {image && (
        <details open={!model.example}>
          <summary>Image preprocessing</summary>
          <ImageFields image={image} />
        </details>
      )}
    </Panel>
  );
}
