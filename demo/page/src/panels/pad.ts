// The canvas that digits are drawn on.
import { imageToTensor, type Tensor } from 'quant8';
import { side } from '../workbench/example.ts';

export const padSize = 10 * side;
// The training digits fit a box of this side, and have their centre of mass in the middle.
const digitSide = 20;

export class Pad {
  readonly #context: CanvasRenderingContext2D;
  #holdsSample = false;

  constructor(canvas: HTMLCanvasElement) {
    this.#context = canvas.getContext('2d', { willReadFrequently: true }) as CanvasRenderingContext2D;
    Object.assign(this.#context, { strokeStyle: '#fff', lineWidth: 22, lineCap: 'round', lineJoin: 'round' });
  }

  clear(): void {
    this.#context.fillRect(0, 0, padSize, padSize);
    this.#holdsSample = false;
  }

  show(pixels: Float32Array): void {
    this.clear();
    for (const [i, value] of pixels.entries()) {
      this.#context.fillStyle = `hsl(0 0% ${100 * value}%)`;
      this.#context.fillRect(10 * (i % side), 10 * Math.floor(i / side), 10, 10);
    }
    this.#context.fillStyle = '#000';
    this.#holdsSample = true;
  }

  /** The first stroke replaces a sample. */
  draw({ type, offsetX, offsetY }: PointerEvent): void {
    const ratio = padSize / this.#context.canvas.clientWidth;
    if (this.#holdsSample) this.clear();
    const [x, y] = [offsetX * ratio, offsetY * ratio];
    if (type === 'pointerdown') this.#moveTo(x, y);
    this.#context.lineTo(x, y);
    this.#context.stroke();
    this.#moveTo(x, y);
  }

  /** The drawing, framed as the training digits are. There is none if the pad is blank. */
  async read(): Promise<Tensor | undefined> {
    const { data } = this.#context.getImageData(0, 0, padSize, padSize);
    let [left, top, right, bottom, mass, sumX, sumY] = [padSize, padSize, 0, 0, 0, 0, 0];
    for (let i = 0; i < padSize * padSize; i++) {
      const ink = data[4 * i] as number;
      if (ink === 0) continue;
      const [x, y] = [i % padSize, Math.floor(i / padSize)];
      [left, top, right, bottom] = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
      [mass, sumX, sumY] = [mass + ink, sumX + ink * x, sumY + ink * y];
    }
    if (mass === 0) return undefined;
    const frame = Math.round(((Math.max(right - left, bottom - top) + 1) * side) / digitSide);
    const [x, y] = [Math.round(sumX / mass - frame / 2), Math.round(sumY / mass - frame / 2)];
    return imageToTensor(this.#context.getImageData(x, y, frame, frame), { size: side, order: 'gray', std: 255 });
  }

  #moveTo(x: number, y: number): void {
    this.#context.beginPath();
    this.#context.moveTo(x, y);
  }
}
