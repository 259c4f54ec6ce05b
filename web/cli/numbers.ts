// Numbers as they are typed in flags.
import { InvalidArgumentError } from 'commander';

/** A decimal number or a fraction such as 1/255. */
export function parseNumber(text: string): number | undefined {
  const parts = text.split('/').map((part) => (part.trim() === '' ? Number.NaN : Number(part)));
  const [numerator = Number.NaN, denominator = 1] = parts;
  return parts.length <= 2 && Number.isFinite(numerator / denominator) ? numerator / denominator : undefined;
}

export function refuseArgument(expected: string): never {
  throw new InvalidArgumentError(`It must be ${expected}.`);
}

export const numberArgument = (text: string) => parseNumber(text) ?? refuseArgument('a number');

export function listArgument(text: string): number[] {
  const items = text.replace(/^[[(]|[\])]$/g, '').split(',');
  return items.map(
    (item) => parseNumber(item) ?? refuseArgument('one number, or one for each channel with commas between'),
  );
}

export function countArgument(text: string): number {
  return /^0*[1-9]\d{0,8}$/.test(text) ? Number(text) : refuseArgument('a whole number from 1');
}

export function sizeArgument(text: string): [number, number] {
  const [, height, width = height] = /^(\d+)(?:[x×,](\d+))?$/i.exec(text) ?? refuseArgument('a side, or HEIGHTxWIDTH');
  return [Number(height), Number(width)];
}
