import { useSignal, useSignalEffect } from '@preact/signals';
import { useEffect, useRef } from 'preact/hooks';
import type { InferenceSession, Tensor } from 'quant8';
import { formatShare } from '../format.ts';
import { Panel } from '../parts/panel.tsx';
import type { Example } from '../workbench/example.ts';
import { results, sessions } from '../workbench/state.ts';
import { Pad, padSize } from './pad.ts';

async function classify(session: InferenceSession, image: Tensor): Promise<number[]> {
  const logits = Array.from((await session.run({ image })).logits?.data as Float32Array);
  const weights = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
  const sum = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / sum);
}

interface ScoresProps {
  title: string;
  tone: string;
  chances?: number[];
  isStale?: boolean;
}

function Scores({ title, tone, chances, isStale }: ScoresProps) {
  const best = chances?.indexOf(Math.max(...chances));
  return (
    <figure class="scores" data-tone={tone} aria-busy={isStale}>
      <figcaption>{title}</figcaption>
      <p>
        <output aria-label={`${title} answer`}>{best ?? '–'}</output>
        {chances && <span>{formatShare(Math.max(...chances))}</span>}
      </p>
      <div class="columns" aria-hidden="true">
        {Array.from({ length: 10 }, (_, digit) => (
          <div key={digit} class={digit === best ? 'best' : ''}>
            <span>
              <i style={{ height: `${100 * (chances?.[digit] ?? 0)}%` }} />
            </span>
            {digit}
          </div>
        ))}
      </div>
    </figure>
  );
}

export function DigitPanel({ example: { digits } }: { example: Example }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const pad = useRef<Pad>(null);
  const position = useRef(2);
  const image = useSignal<Tensor>();
  const chances = useSignal<number[][]>([]);

  const showSample = (label?: number) => {
    const isNext = (i: number) => i > position.current && (label ?? digits[i]?.label) === digits[i]?.label;
    const next = digits.findIndex((_, i) => isNext(i));
    position.current = next >= 0 ? next : (label ?? 0);
    const sample = digits[position.current]?.feeds.image as Tensor<'float32'>;
    pad.current?.show(sample.data);
    image.value = sample;
  };
  const clear = () => {
    pad.current?.clear();
    image.value = undefined;
  };
  const draw = async (event: PointerEvent) => {
    if (event.type === 'pointerdown') canvas.current?.setPointerCapture(event.pointerId);
    if (!canvas.current?.hasPointerCapture(event.pointerId)) return;
    pad.current?.draw(event);
    image.value = await pad.current?.read();
  };
  const type = ({ key }: KeyboardEvent) => {
    if (/^\d$/.test(key)) showSample(Number(key));
    else if (key === 'Backspace' || key === 'Delete') clear();
  };

  useEffect(() => {
    pad.current = new Pad(canvas.current as HTMLCanvasElement);
    showSample();
  }, []);

  useSignalEffect(() => {
    const [pair, input] = [sessions.value, image.value];
    let isLatest = true;
    void Promise.all(pair && input ? pair.map((session) => classify(session, input)) : []).then((both) => {
      if (isLatest) chances.value = both;
    });
    return () => {
      isLatest = false;
    };
  });

  const tools = (
    <>
      <button type="button" onClick={() => showSample()}>
        Next sample
      </button>
      <button type="button" onClick={clear}>
        Clear
      </button>
    </>
  );
  return (
    <Panel title="Draw a digit" class="digit" tools={tools}>
      <div class="digit-row">
        <canvas
          ref={canvas}
          width={padSize}
          height={padSize}
          tabIndex={0}
          title="Draw here, or type a digit"
          aria-label="Drawing pad. Type a digit to load a sample of it."
          onPointerDown={draw}
          onPointerMove={draw}
          onKeyDown={type}
        />
        <Scores title="float32" tone="float32" chances={chances.value[0]} />
        <Scores title="int8" tone="quantized" chances={chances.value[1]} isStale={!results.value.comparison} />
      </div>
    </Panel>
  );
}
