// What the commands print. Results go to standard output, and everything else to standard error.
import type { Progress, QType } from '../api.js';

// Control characters, line separators and the marks that reorder text.
const unsafe = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

const escapeOf = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Spells out whatever a terminal would act on, so that names from a file stay text. */
export const visible = (text: string) => text.replace(unsafe, escapeOf);

let isBarShown = false;

export function clearProgress(): void {
  if (isBarShown) process.stderr.write('\r\x1b[K');
  isBarShown = false;
}

export function print(line = ''): void {
  clearProgress();
  process.stdout.write(`${visible(line)}\n`);
}

export function note(line: string): void {
  clearProgress();
  process.stderr.write(`${visible(line)}\n`);
}

/** JSON has no infinities and no big integers, so those become strings. */
export function toJson(value: unknown): string {
  const replacer = (_key: string, item: unknown) => {
    if (typeof item === 'bigint') return Number.isSafeInteger(Number(item)) ? Number(item) : String(item);
    if (typeof item === 'number' && !Number.isFinite(item)) return String(item);
    return ArrayBuffer.isView(item) ? Array.from(item as Uint8Array) : item;
  };
  return visible(JSON.stringify(value, replacer));
}

export const printJson = (value: unknown) => print(toJson(value));

/** Prints nothing without rows. A heading that starts with `>` aligns its column to the right. */
export function printTable(headings: string[], rows: (string | number)[][]): void {
  if (rows.length === 0) return;
  const lines = [headings.map((heading) => heading.replace(/^>/, '')), ...rows].map((row) =>
    row.map((cell) => visible(String(cell))),
  );
  // One very long name shouldn't pad every row.
  const widths = headings.map((_, i) =>
    lines.reduce((most, row) => Math.max(most, Math.min(row[i]?.length ?? 0, 80)), 0),
  );
  const pad = (cell: string, i: number) => cell[headings[i]?.startsWith('>') ? 'padStart' : 'padEnd'](widths[i] ?? 0);
  for (const row of lines) print(row.map(pad).join('  ').trimEnd());
  print();
}

export const count = (amount: number, noun: string) => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
export const formatShape = (shape: readonly (number | string)[]) => `[${shape.join(', ')}]`;
export const formatNumber = (value: number) => String(Number(value.toPrecision(6)));
export const formatBytes = (bytes: number) =>
  bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
export const formatDecibels = (value: number) => (value === Infinity ? 'exact' : value.toFixed(1));
export const formatShare = (share: number) => `${(100 * share).toFixed(2)}%`;

export function formatQType({ dtype, scale, zeroPoint, axis }: QType): string {
  if (scale === undefined) return dtype;
  if (Array.isArray(scale)) return `${dtype}, ${scale.length} scales on axis ${axis}`;
  return `${dtype}, scale ${formatNumber(scale)}, zero point ${zeroPoint}`;
}

const barWidth = 24;
let lastDrawn = 0;

/** Draws a bar on a terminal. A log gets a line for each finished stage. */
export function showProgress({ stage, done, total }: Omit<Progress, 'stage'> & { stage: string }): void {
  const format = stage === 'download' ? formatBytes : String;
  const amounts = total === undefined ? format(done) : `${format(done)}/${format(total)}`;
  if (!process.stderr.isTTY) {
    if (done === total) note(`${stage} ${amounts}`);
    return;
  }
  if (done !== total && performance.now() - lastDrawn < 50) return;
  lastDrawn = performance.now();
  const filled = total ? Math.min(Math.round((barWidth * done) / total), barWidth) : 0;
  const line = `${stage.padEnd(9)} [${'#'.repeat(filled).padEnd(barWidth, '-')}] ${amounts}`;
  process.stderr.write(`\r${line.slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
  isBarShown = true;
}
