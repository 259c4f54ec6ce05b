// Cuts digits.png into samples.
import { type Pixels, Tensor } from 'quant8';

const side = 28;
const calibrationColumns = 10;

export interface Digit {
  label: number;
  feeds: { image: Tensor<'float32'> };
}

export function cutDigits(sheet: Pixels): { calibration: Digit[]; evaluation: Digit[] } {
  const cut = (first: number, last: number) =>
    Array.from({ length: (last - first) * 10 }, (_, i) => {
      const [label, column] = [i % 10, first + Math.floor(i / 10)];
      const pixels = Float32Array.from({ length: side * side }, (_, pixel) => {
        const [y, x] = [label * side + Math.floor(pixel / side), column * side + (pixel % side)];
        return (sheet.data[4 * (y * sheet.width + x)] as number) / 255;
      });
      return { label, feeds: { image: new Tensor('float32', pixels, [1, 1, side, side]) } };
    });
  return { calibration: cut(0, calibrationColumns), evaluation: cut(calibrationColumns, sheet.width / side) };
}
