import type { ComponentProps } from 'preact';
import { useEffect, useId, useRef } from 'preact/hooks';
import { parseNumber } from 'quant8/cli/numbers.js';

interface SelectProps<T> {
  label: string;
  value: T;
  /** Values, or values with the text that is shown for each. */
  options: readonly (T | readonly [T, string])[];
  onChange(value: T): void;
}

export function Select<T extends string>({ label, value, options, onChange }: SelectProps<T>) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map((option) => {
          const [key, text] = typeof option === 'string' ? [option, option] : option;
          return (
            <option key={key} value={key}>
              {text}
            </option>
          );
        })}
      </select>
    </div>
  );
}

interface TextProps extends Pick<ComponentProps<'input'>, 'placeholder' | 'disabled'> {
  label: string;
  value: string;
  /** Called on Enter and on leaving the field. What it throws is shown at the field. */
  onCommit(text: string): void;
}

export function TextField({ label, value, onCommit, ...rest }: TextProps) {
  const input = useRef<HTMLInputElement>(null);
  // Set apart from rendering, so that results that arrive meanwhile don't undo typing.
  useEffect(() => {
    if (!input.current) return;
    input.current.value = value;
    input.current.setCustomValidity('');
  }, [value]);
  const commit = (field: HTMLInputElement) => {
    try {
      onCommit(field.value.trim());
    } catch (error) {
      field.setCustomValidity((error as Error).message);
      field.reportValidity();
    }
  };
  return (
    <label class="field">
      {label}
      <input
        {...rest}
        ref={input}
        type="text"
        spellcheck={false}
        autocomplete="off"
        onInput={(event) => event.currentTarget.setCustomValidity('')}
        onChange={(event) => commit(event.currentTarget)}
      />
    </label>
  );
}

export function toNumber(text: string): number {
  const number = parseNumber(text.replace('−', '-'));
  if (number === undefined) throw new Error('Enter a number, such as 0.5 or 1/255');
  return number;
}

export const toOptionalNumber = (text: string) => (text === '' ? undefined : toNumber(text));

interface CheckboxProps {
  label: string;
  value: boolean;
  onChange(value: boolean): void;
}

export function Checkbox({ label, value, onChange }: CheckboxProps) {
  return (
    <label class="wide check">
      <input type="checkbox" checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
      {label}
    </label>
  );
}

interface SegmentsProps<T> {
  label: string;
  value: T;
  options: readonly T[];
  onChange(value: T): void;
}

export function Segments<T extends string>({ label, value, options, onChange }: SegmentsProps<T>) {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {options.map((option) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {option}
        </label>
      ))}
    </div>
  );
}

interface FileButtonProps extends Pick<ComponentProps<'input'>, 'accept' | 'multiple'> {
  label: string;
  onPick(files: File[]): void;
}

export function FileButton({ label, onPick, ...rest }: FileButtonProps) {
  const pick = (input: HTMLInputElement) => {
    if (input.files?.length) onPick([...input.files]);
    // Otherwise picking the same file again would do nothing.
    input.value = '';
  };
  return (
    <label class="button">
      {label}
      <input {...rest} type="file" class="unseen" onChange={(event) => pick(event.currentTarget)} />
    </label>
  );
}
