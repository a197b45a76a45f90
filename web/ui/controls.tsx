import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import { Icon, type IconName } from "./icons";

interface ButtonProps {
  children: ComponentChildren;
  onPress?: () => void;
  kind?: "primary" | "quiet";
  icon?: IconName;
  disabled?: boolean;
}

/** Without `onPress` it submits its form. Disabled, it keeps the focus rather than dropping it. */
export function Button({ children, onPress, kind, icon, disabled }: ButtonProps): VNode {
  return (
    <button
      type={onPress ? "button" : "submit"}
      class={`button ${kind ?? ""}`}
      aria-disabled={disabled}
      onClick={(event) => (disabled ? event.preventDefault() : onPress?.())}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  maxLength: number;
  hint?: string;
  /** Makes it a text area. */
  rows?: number;
  /** A code, which the browser must not correct or remember. */
  literal?: boolean;
}

export function Field({ label, hint, rows, literal, onChange, ...rest }: FieldProps): VNode {
  const id = useId();
  const shared = {
    ...rest,
    id,
    "aria-describedby": hint ? `${id}-hint` : undefined,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  return (
    <div class="field">
      <label class="label" for={id}>
        {label}
      </label>
      {rows ? (
        <textarea {...shared} rows={rows} />
      ) : (
        <input {...shared} required={literal} spellcheck={!literal} autocomplete="off" />
      )}
      {hint && (
        <p class="hint" id={`${id}-hint`}>
          {hint}
        </p>
      )}
    </div>
  );
}

interface TickProps {
  children: ComponentChildren;
  checked: boolean;
  onChange: (checked: boolean) => void;
  role?: "switch";
}

export function Tick({ children, onChange, ...rest }: TickProps): VNode {
  return (
    <label class="tick">
      <input type="checkbox" {...rest} onChange={(e) => onChange(e.currentTarget.checked)} />
      {children}
    </label>
  );
}

interface SegmentsProps<T> {
  label: string;
  options: { value: T; text: string }[];
  value: T;
  onChange: (value: T) => void;
}

/** One of a few choices. They are radio buttons, so the arrow keys work. */
export function Segments<T>({ label, options, value, onChange }: SegmentsProps<T>): VNode {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {options.map((option) => (
        <label key={option.value}>
          <input
            type="radio"
            name={name}
            checked={option.value === value}
            onChange={() => onChange(option.value)}
          />
          {option.text}
        </label>
      ))}
    </div>
  );
}
