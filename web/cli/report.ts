// The report of `compare --html`: one file, with no script and no request.
import type { Comparison, TensorComparison } from '../api.js';
import { count, formatBytes, formatDecibels, formatShare, visible } from './format.js';

class Markup {
  constructor(readonly text: string) {}
}

function toMarkup(value: unknown): string {
  if (value instanceof Markup) return value.text;
  if (Array.isArray(value)) return value.map(toMarkup).join('\n');
  return visible(String(value)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Escapes every value that isn't itself the result of `html`. */
function html(parts: TemplateStringsArray, ...values: unknown[]): Markup {
  return new Markup(String.raw({ raw: parts }, ...values.map(toMarkup)));
}

const style = html`<style>
:root { color-scheme: light dark; --total: #2f6fde; --alone: #d9730d; --rule: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin: 2rem 0 0.25rem; font-size: 1.15rem; }
p, td { overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.5rem; border-bottom: 1px solid var(--rule); text-align: right; }
td + td { white-space: nowrap; }
tr > :first-child { text-align: left; }
svg { width: 100%; font-size: 12px; }
svg text { fill: currentColor; }
svg line { stroke: var(--rule); }
.total { color: var(--total); }
.alone { color: var(--alone); }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; }
circle, rect { fill: currentColor; }
</style>`;

const frame = { left: 56, right: 890, top: 10, bottom: 230 };

/** Axes for a value of each tensor, from `low` to `high`. Values beyond those lie on the edge. */
function plot(tensors: TensorComparison[], low: number, high: number, unit: string) {
  const step = (frame.right - frame.left) / tensors.length;
  const x = (i: number) => Number((frame.left + (i + 0.5) * step).toFixed(1));
  const y = (value: number) => {
    const share = Math.min(Math.max((value - low) / (high - low) || 0, 0), 1);
    return Number((frame.bottom - share * (frame.bottom - frame.top)).toFixed(1));
  };
  const ticks = [0, 1, 2, 3, 4].map((i) => low + (i * (high - low)) / 4);
  const draw = (title: string, marks: Markup[]) => html`<svg viewBox="0 0 900 260" role="img" aria-label="${title}">
${ticks.map(
  (tick) => html`<line x1="${frame.left}" x2="${frame.right}" y1="${y(tick)}" y2="${y(tick)}"/>
<text x="${frame.left - 6}" y="${y(tick) + 4}" text-anchor="end">${Number(tick.toPrecision(3))}${unit}</text>`,
)}
<text x="${(frame.left + frame.right) / 2}" y="254" text-anchor="middle">tensors, in graph order</text>
${marks}
</svg>`;
  return { x, y, step, draw };
}

function sqnrPlot(tensors: TensorComparison[]): Markup {
  const finite = tensors.flatMap((tensor) => [tensor.sqnr, tensor.isolatedSqnr]).filter(Number.isFinite);
  // Float steps score far above 80 dB, and would flatten the rest.
  const high = Math.min(20 * Math.ceil(finite.reduce((a, b) => Math.max(a, b), 20) / 20), 80);
  const low = 20 * Math.floor(finite.reduce((a, b) => Math.min(a, b), 0) / 20);
  const { x, y, draw } = plot(tensors, low, high, ' dB');
  const dots = (field: 'sqnr' | 'isolatedSqnr') =>
    tensors.map(
      (tensor, i) =>
        html`<circle cx="${x(i)}" cy="${y(tensor[field])}" r="3.5"><title>${tensor.name}: ${formatDecibels(tensor[field])}</title></circle>`,
    );
  const points = tensors.map(({ sqnr }, i) => `${x(i)},${y(sqnr)}`).join(' ');
  return draw('SQNR of each tensor', [
    html`<g class="alone">${dots('isolatedSqnr')}</g>`,
    html`<g class="total"><polyline points="${points}"/>${dots('sqnr')}</g>`,
  ]);
}

function clippingPlot(tensors: TensorComparison[]): Markup {
  const most = tensors.reduce((share, { clipped }) => Math.max(share, clipped), 0);
  if (most === 0) return html`<p>No value is clipped.</p>`;
  const { x, y, step, draw } = plot(tensors, 0, 100 * most, '%');
  const bars = tensors.map(({ name, clipped }, i) => {
    const top = y(100 * clipped);
    return html`<rect class="alone" x="${x(i) - 0.4 * step}" y="${top}" width="${0.8 * step}" height="${frame.bottom - top}"><title>${name}: ${formatShare(clipped)}</title></rect>`;
  });
  return draw('Clipped values of each tensor', bars);
}

function table(headings: string[], rows: string[][]): Markup {
  return html`<table><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr>
${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</table>`;
}

function tensorTable(tensors: TensorComparison[]): Markup {
  return table(
    ['tensor', 'dtype', 'SQNR, dB', 'alone, dB', 'clipped'],
    tensors.map((row) => [
      row.name,
      row.dtype,
      formatDecibels(row.sqnr),
      formatDecibels(row.isolatedSqnr),
      formatShare(row.clipped),
    ]),
  );
}

interface ModelFile {
  name: string;
  bytes: number;
}

export function renderReport(
  { outputs, tensors }: Comparison,
  float: ModelFile,
  quantized: ModelFile,
  samples: number,
): string {
  const worst = tensors
    .filter(({ isolatedSqnr }) => isolatedSqnr < Infinity)
    .sort((a, b) => a.isolatedSqnr - b.isolatedSqnr);
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quantization error of ${quantized.name}</title>
${style}
<h1>Quantization error</h1>
<p><b>${quantized.name}</b> (${formatBytes(quantized.bytes)}) against <b>${float.name}</b> (${formatBytes(float.bytes)}),
on ${count(samples, 'sample')}. SQNR is the ratio of signal to error: higher is better, and 6 dB is about one bit.</p>
<h2>Outputs</h2>
${table(
  ['output', 'SQNR, dB'],
  Object.entries(outputs).map(([name, sqnr]) => [name, formatDecibels(sqnr)]),
)}
<h2>Error through the model</h2>
<p><span class="total">● With the error of every step before it.</span> <span class="alone">● Its own step alone.</span>
Point at a dot for its name. Dots on the top edge are at least that good.</p>
${sqnrPlot(tensors)}
<h2>Clipped values</h2>
${clippingPlot(tensors)}
<h2>The steps that lose most</h2>
<p>Force these to int16 or float32 first.</p>
${tensorTable(worst.slice(0, 5))}
<h2>Every tensor</h2>
${tensorTable(tensors)}
</html>
`.text;
}
