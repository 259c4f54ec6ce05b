// How image files become a model's input.
import { imageToTensor, type Pixels, type ValueMetadata } from 'quant8';
import type { StoredArray } from 'quant8/cli/samples/array.js';
import { isFixed } from 'quant8/cli/samples/fit.js';

export interface ImageSettings {
  size: [height: number, width: number];
  layout: 'NCHW' | 'NHWC';
  order: 'RGB' | 'BGR' | 'gray';
  mean: number[];
  std: number[];
  letterbox: boolean;
}

const isChannels = (dim: number | string | undefined) => dim === 1 || dim === 3;
const isFloat = ({ type }: ValueMetadata) => type.startsWith('float');

export function imageInput(inputs: ValueMetadata[]): ValueMetadata | undefined {
  const mayBeChannels = (dim: number | string | undefined) => isChannels(dim) || !isFixed(dim);
  return inputs.find(
    ({ shape }) =>
      (shape.length === 4 && (mayBeChannels(shape[1]) || mayBeChannels(shape[3]))) ||
      (shape.length === 3 && (shape[0] === 3 || shape[2] === 3)),
  );
}

/** The shape gives the size and layout. Nothing in a model gives the rest. */
export function guessImageSettings(input: ValueMetadata): ImageSettings {
  const { shape } = input;
  const layout = isChannels(shape.at(-1)) && !isChannels(shape.at(-3)) ? 'NHWC' : 'NCHW';
  const [channels, height, width] = (layout === 'NCHW' ? [-3, -2, -1] : [-1, -3, -2]).map((axis) => shape.at(axis));
  return {
    size: [isFixed(height) ? height : 224, isFixed(width) ? width : 224],
    layout,
    order: channels === 1 ? 'gray' : 'RGB',
    mean: [0],
    std: [isFloat(input) || input.qtype ? 255 : 1],
    letterbox: false,
  };
}

export async function decodeImage(file: Blob): Promise<Pixels> {
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: 'none' }).catch(() => {
    throw new Error("it is damaged, or isn't an image that this browser can read");
  });
  const { width, height } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext('2d', {
    willReadFrequently: true,
  }) as OffscreenCanvasRenderingContext2D;
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

export async function readImage(file: Blob, input: ValueMetadata, settings: ImageSettings): Promise<StoredArray> {
  const { data, dims } = await imageToTensor(await decodeImage(file), settings);
  const values = data as Float32Array;
  return { data: isFloat(input) || input.qtype ? values : values.map(Math.round), dims: [...dims] };
}
