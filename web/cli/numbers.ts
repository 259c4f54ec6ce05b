/** A decimal number or a fraction such as 1/255. */
export function parseNumber(text: string): number | undefined {
  const parts = text.split('/').map((part) => (part.trim() === '' ? Number.NaN : Number(part)));
  const [numerator = Number.NaN, denominator = 1] = parts;
  return parts.length <= 2 && Number.isFinite(numerator / denominator) ? numerator / denominator : undefined;
}
