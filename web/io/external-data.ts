// Finds the files that hold a model's weights, and attaches them to its bytes.
import { joinBytes } from '../base/bytes.js';
import { isRecord } from '../base/checks.js';
import { describe, invalidOption, Quant8Error, quote } from '../base/errors.js';
import { files, localPath } from '../base/locations.js';
import { type FileSource, isLocation, type ModelFiles } from './files.js';
import { fieldHeader } from './protobuf.js';

/** A URL or path that ends in the name that the model has for the file, or that name with the file. */
export type ExternalData = string | URL | { path: string; data: FileSource };

export function checkExternalData(given: unknown): void {
  if (!Array.isArray(given)) invalidOption(`externalData must be an array, but is ${describe(given)}`);
  for (const entry of given) {
    if (isLocation(entry) || (isRecord(entry) && typeof entry.path === 'string' && entry.data !== undefined)) continue;
    invalidOption(`externalData must hold URLs, paths or { path, data }, but has ${describe(entry)}`);
  }
}

const encodePath = (path: string) => path.split('/').map(encodeURIComponent).join('/');
const withoutQuery = (url: string) => url.replace(/[?#].*/s, '');
// Unlike decodeURIComponent, this leaves a stray percent sign alone.
const decodeLeniently = (url: string) =>
  new URLSearchParams(`u=${url.replace(/[+&]/g, encodeURIComponent)}`).get('u') ?? '';

function findGiven(path: string, given: readonly ExternalData[]): FileSource | undefined {
  const entries = given.map((entry) => {
    const { path: name, data } = isLocation(entry) ? { path: String(entry), data: entry } : entry;
    return { name: name.replaceAll('\\', '/').replace(/^\.\//, ''), data };
  });
  const endsInPath = (name: string) => name.endsWith(`/${path}`) || withoutQuery(name).endsWith(`/${encodePath(path)}`);
  return (entries.find(({ name }) => name === path) ?? entries.find(({ name }) => endsInPath(name)))?.data;
}

/** A link may lead out of the folder. Hugging Face's cache links a model and its data into one other folder. */
async function findOnDisk(path: string, model: string | URL, reader: ModelFiles): Promise<string> {
  const { dirname, join, sep } = process.getBuiltinModule('node:path');
  const { realpath, stat } = files as NonNullable<typeof files>;
  const modelPath = typeof model === 'string' ? model : process.getBuiltinModule('node:url').fileURLToPath(model);
  const beside = join(dirname(modelPath), path);
  const { real, isFile, folders } = await reader.attempt(`the external data at ${quote(beside)}`, async () => ({
    real: await realpath(beside),
    isFile: (await stat(beside)).isFile(),
    folders: [await realpath(dirname(modelPath)), dirname(await realpath(modelPath))],
  }));
  if (isFile && folders.some((folder) => real.startsWith(join(folder, sep)))) return real;
  const fault = isFile ? "is a link that leads outside the model's folder" : 'is not a regular file';
  throw new Quant8Error('INVALID_MODEL', `the external data at ${quote(path)} ${fault}, and won't be read`);
}

/** A model could otherwise have any file beside it, such as `.env`, copied into what we write. */
function requireMarkedAsData(path: string, model: string | URL): void {
  const local = localPath(model);
  const location = typeof local === 'string' ? local : decodeLeniently(withoutQuery(String(model)));
  const modelName = location.split(/[/\\]/).at(-1);
  const isMarked = /[._]data$/.test(path) || (modelName && path.startsWith(modelName));
  if (isMarked && !/[/:]/.test(path)) return;
  throw new Quant8Error(
    'INVALID_MODEL',
    `the model asks for the file ${quote(path)}, which isn't named as its data or isn't in its own folder. ` +
      'If it holds the weights, list it in externalData, or pass --external-data on the command line',
  );
}

function findBeside(path: string, model: FileSource, reader: ModelFiles): Promise<string> | string {
  if (!isLocation(model) || /^(data|blob):/i.test(String(model))) {
    throw new Quant8Error(
      'LOAD_FAILED',
      `the model keeps weights in the file ${quote(path)}. Give the model by its path or URL, ` +
        `or pass externalData: [{ path: ${quote(path)}, data }]`,
    );
  }
  requireMarkedAsData(path, model);
  const local = localPath(model);
  if (local !== undefined) return findOnDisk(path, local, reader);
  // The slash goes after the host of a URL that has no path, or the name would extend the host's.
  const url = withoutQuery(String(model)).replace(/^([a-z]+:)?\/\/[^/]*$/i, '$&/');
  return url.slice(0, url.lastIndexOf('/') + 1) + encodePath(path);
}

/** The file at `path`, which is known to stay within the model's folder. */
export async function locateExternalData(
  path: string,
  model: FileSource,
  given: readonly ExternalData[],
  reader: ModelFiles,
): Promise<FileSource> {
  return findGiven(path, given) ?? findBeside(path, model, reader);
}

// Protobuf lets fields be appended to a message. src/onnx/fields.h names this one kAttachedFile.
const attachedFile = 2047;

function attachment(path: string, data: Uint8Array): Uint8Array[] {
  const name = new TextEncoder().encode(path);
  const header = joinBytes([fieldHeader(1, name.length), name, fieldHeader(2, data.length)]);
  return [fieldHeader(attachedFile, header.length + data.length), header, data];
}

/** What to append to a model for the files at `paths`. */
export async function readAttachments(
  paths: readonly string[],
  model: FileSource,
  given: readonly ExternalData[],
  reader: ModelFiles,
): Promise<Uint8Array[]> {
  const parts: Uint8Array[] = [];
  for (const path of paths) {
    const source = await locateExternalData(path, model, given, reader);
    parts.push(...attachment(path, await reader.read(source, 'the external data')));
  }
  return parts;
}
