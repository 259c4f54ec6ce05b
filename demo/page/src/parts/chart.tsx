import { useSignal } from '@preact/signals';
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

interface ChartProps {
  label: string;
  height: number;
  children(width: number): ComponentChildren;
}

/** An SVG that is drawn again for each width, so that its text keeps its size. */
export function Chart({ label, height, children }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const width = useSignal(0);
  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const measure = () => {
      width.value = element.clientWidth;
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return (
    <div ref={box} class="chart">
      <svg role="img" aria-label={label} width="100%" height={height}>
        {width.value > 0 && children(width.value)}
      </svg>
    </div>
  );
}
