// Reads a model, with its external data, into one run of bytes.
import { joinBytes } from '../base/bytes.js';
import { invalidOption } from '../base/errors.js';
import type { ProgressOptions } from '../base/progress.js';
import { applyLimits } from '../engine/limits.js';
import { loadNative } from '../engine/loader.js';
import { unwrap } from '../engine/native.js';
import { checkExternalData, type ExternalData, readAttachments } from './external-data.js';
import { type FileSource, ModelFiles } from './files.js';
import { isOrtFormat, ortToOnnx } from './ort-format.js';

export type { ExternalData };

/** A URL, a Node.js path, or the file itself. */
export type ModelSource = FileSource;

/** What every function that takes a model also takes. */
export interface ReadOptions extends ProgressOptions {
  /** Files that hold the model's weights. Those not listed are looked for beside its path or URL. */
  externalData?: readonly ExternalData[];
}

export const readFields = ['onProgress', 'signal', 'externalData'];

export function checkReadOptions({ externalData = [], onProgress, signal }: ReadOptions): void {
  if (onProgress !== undefined && typeof onProgress !== 'function') invalidOption('onProgress must be a function');
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
    invalidOption('signal must be an AbortSignal');
  }
  checkExternalData(externalData);
}

/** The result needs no other file, so it can stand for the model in any later call. */
export async function readModel(model: ModelSource, options: ReadOptions = {}): Promise<Uint8Array> {
  checkReadOptions(options);
  const reader = new ModelFiles(options);
  const [file, native] = await Promise.all([reader.read(model, 'the model'), loadNative()]);
  const bytes = isOrtFormat(file) ? ortToOnnx(file) : file;
  applyLimits(native);
  const paths = unwrap(native.missingFiles(bytes));
  if (paths.length === 0) return bytes;
  return joinBytes([bytes, ...(await readAttachments(paths, model, options.externalData ?? [], reader))]);
}
