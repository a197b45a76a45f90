import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import { Icon, type IconName } from "./icons";

interface ButtonProps {
  children: ComponentChildren;
  onPress?: () => void;
  kind?: "primary" | "quiet" | "danger";
  /** Its spoken name, where several buttons show the same word. */
  label?: string;
  icon?: IconName;
  disabled?: boolean;
}

/** Without `onPress` it submits its form. Disabled, it keeps the focus rather than dropping it. */
export function Button({ children, onPress, kind, icon, disabled, label }: ButtonProps): VNode {
  return (
    <button
      type={onPress ? "button" : "submit"}
      class={`button ${kind ?? ""}`}
      aria-label={label}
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
  required?: boolean;
  placeholder?: string;
  secret?: boolean;
}

export function Field({
  label,
  hint,
  rows,
  literal,
  secret,
  onChange,
  ...rest
}: FieldProps): VNode {
  const id = useId();
  const shared = {
    ...rest,
    id,
    "aria-describedby": hint ? `${id}-hint` : undefined,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  const line = { required: literal, ...shared, spellcheck: !literal, autocomplete: "off" };
  return (
    <div class="field">
      <label class="label" for={id}>
        {label}
      </label>
      {rows ? (
        <textarea {...shared} rows={rows} />
      ) : secret ? (
        <input {...line} type="password" />
      ) : (
        <input {...line} />
      )}
      {hint && (
        <p class="hint" id={`${id}-hint`}>
          {hint}
        </p>
      )}
    </div>
  );
}

interface SelectProps {
  label: string;
  options: { value: string; text: string }[];
  value: string;
  onChange: (value: string) => void;
}

export function Select({ label, options, value, onChange }: SelectProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label class="label" for={id}>
        {label}
      </label>
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {options.map((option) => (
          <option key={option.value} value={option.value}>
            {option.text}
          </option>
        ))}
      </select>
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
