// Parsers of the values of flags.
import { InvalidArgumentError } from 'commander';
import { parseNumber } from './numbers.js';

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
