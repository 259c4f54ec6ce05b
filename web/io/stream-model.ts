// Streams a model into the engine. Each large tensor's data goes straight to the memory that the tensor will own, so
// neither side ever holds a large file whole. What is left of the model's own file is its outline.
import { joinBytes } from '../base/bytes.js';
import { crowding } from '../engine/garbage.js';
import { applyLimits, checkModelSize } from '../engine/limits.js';
import { startNative } from '../engine/loader.js';
import { type Native, type NativeModel, type NativeRange, unwrap } from '../engine/native.js';
import { threadsSettled } from '../engine/threads.js';
import { ByteStream } from './byte-stream.js';
import { locateExternalData } from './external-data.js';
import { ModelFiles } from './files.js';
import { isOrtFormat, ortToOnnx } from './ort-format.js';
import { fieldAt, fieldHeader, longestHeader, numberField } from './protobuf.js';
import { checkReadOptions, type ModelSource, type ReadOptions } from './source.js';

type Kind = 'model' | 'graph' | 'node' | 'attribute' | 'tensor' | 'data';

/** The fields of onnx.proto that lead to a tensor's raw data. */
const inner: Record<Kind, Record<number, Kind>> = {
  model: { 7: 'graph' },
  graph: { 1: 'node', 5: 'tensor' },
  node: { 5: 'attribute' },
  attribute: { 5: 'tensor', 6: 'graph' },
  tensor: { 9: 'data' },
  data: {},
};
// It takes the raw data's place, and holds its offset. src/onnx/fields.h names it kStreamedData.
const streamedData = 2046;
const smallestPiece = 4096;
// The engine refuses subgraphs that are nested as deep as this.
const deepest = 400;
// A download goes on this far while the wasm loads.
const headStart = 16 * 2 ** 20;
// A file up to this size is its own outline, since cutting it up takes longer than copying it.
const smallFile = 4 * 2 ** 20;

type PieceReader = (stream: ByteStream, range: NativeRange) => Promise<void>;

/** The message that ends at `end`, less its large data. Damage is passed on as it is, for the engine to report. */
async function outlineOf(stream: ByteStream, kind: Kind, end: number, readPiece: PieceReader, depth = 0) {
  const parts: Uint8Array[] = [];
  // A view would keep its whole chunk alive.
  const keepUntil = (position: number) => stream.takeUntil(position, (bytes) => parts.push(new Uint8Array(bytes)));
  while (stream.position < end) {
    const ahead = await stream.peek(longestHeader);
    const base = stream.position;
    let offset = 0;
    let field = fieldAt(ahead, offset);
    while (
      field &&
      base + field.end <= end &&
      !(inner[kind][field.number] && field.end - field.start >= smallestPiece)
    ) {
      offset = field.end;
      field = fieldAt(ahead, offset);
    }
    if (offset > 0) {
      await keepUntil(base + offset);
      continue;
    }
    if (!field || base + field.end > Math.min(end, stream.size) || depth > deepest) break;
    await stream.takeUntil(base + field.start);
    const next = inner[kind][field.number] as Kind;
    if (next === 'data') {
      parts.push(numberField(streamedData, stream.position));
      await readPiece(stream, { path: '', offset: stream.position, size: field.end - field.start });
    } else {
      const message = await outlineOf(stream, next, base + field.end, readPiece, depth + 1);
      // The outline of a truncated file is short by as much.
      parts.push(fieldHeader(field.number, message.length + base + field.end - stream.position), message);
    }
  }
  await keepUntil(end);
  return joinBytes(parts);
}

/** By file and in order, with those that overlap joined. */
function disjointRanges(ranges: NativeRange[]): Map<string, NativeRange[]> {
  const byPath = new Map<string, NativeRange[]>();
  for (const range of ranges.sort((a, b) => a.offset - b.offset)) {
    const known = byPath.get(range.path) ?? [];
    const last = known.at(-1);
    if (last && range.offset < last.offset + last.size) {
      last.size = Math.max(last.size, range.offset + range.size - last.offset);
    } else if (range.size > 0) {
      known.push(range);
    }
    byPath.set(range.path, known);
  }
  return byPath;
}

/** Calls `use` with the model, which is freed afterwards. */
export async function streamModel<T>(
  source: ModelSource,
  options: ReadOptions,
  use: (native: Native, model: NativeModel, outline: Uint8Array) => T,
): Promise<T> {
  checkReadOptions(options);
  const reader = new ModelFiles(options);
  const loading = startNative();
  // Its failure is met below, unless the model's comes first.
  loading.catch(() => {});
  let stream = new ByteStream(await reader.open(source, 'the model', smallFile));
  let opened: NativeModel | undefined;
  try {
    // A flatbuffer can't be read in order.
    if (isOrtFormat(await stream.peek(8)))
      stream = new ByteStream(await new ModelFiles({}).open(ortToOnnx(await stream.takeRest()), 'the model'));
    const isSmall = (await stream.fill(headStart)) <= smallFile;
    const native = await loading;
    applyLimits(native);
    await crowding.makeRoom(native);
    const model = unwrap(native.createModel());
    opened = model;
    const readPiece: PieceReader = async (from, range) => {
      checkModelSize(range.size);
      const address = unwrap(model.addPiece(range)) - range.offset;
      await from.takeUntil(range.offset + range.size, (bytes, position) =>
        native.HEAPU8.set(bytes, address + position),
      );
    };
    const endFile = (path: string) => unwrap(model.endFile({ path, offset: 0, size: stream.position }));

    const outline = await (isSmall ? stream.takeRest() : outlineOf(stream, 'model', Infinity, readPiece));
    endFile('');
    const externalRanges = disjointRanges(unwrap(native.missingRanges(outline)));
    for (const [path, ranges] of externalRanges) {
      const file = await locateExternalData(path, source, options.externalData ?? [], reader);
      stream = new ByteStream(await reader.open(file, 'the external data'));
      for (const range of ranges) {
        await stream.takeUntil(range.offset);
        // The engine reports a file that is too short.
        if (stream.position < range.offset || range.offset >= stream.size) break;
        await readPiece(stream, { ...range, size: Math.min(range.size, stream.size - range.offset) });
      }
      await stream.takeUntil(Infinity);
      endFile(path);
    }
    options.signal?.throwIfAborted();
    applyLimits(native);
    const result = use(native, model, outline);
    // A small model has its first result before a thread could start. A large one gains more by waiting.
    if (!isSmall || externalRanges.size > 0) await threadsSettled();
    return result;
  } finally {
    opened?.delete();
    await stream.close();
  }
}
