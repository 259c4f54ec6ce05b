/** A bar for a number that is also given as text. `share` is from 0 to 1. */
export function Meter({ share }: { share: number }) {
  return <i class="meter" style={{ '--share': `${100 * Math.max(share, 0)}%` }} />;
}
