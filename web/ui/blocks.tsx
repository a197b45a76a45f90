import type { ComponentChildren, VNode } from "preact";
import { Icon, type IconName } from "./icons";

export type Tone = "plain" | "good" | "warn" | "bad";

const TONE_ICONS: Record<Tone, IconName> = {
  plain: "info",
  good: "check",
  warn: "alert",
  bad: "cross",
};
const METER_CELLS_MAX = 30;

interface PanelProps {
  id: string;
  title: string;
  numeral?: number;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ id, title, numeral, actions, children }: PanelProps): VNode {
  return (
    <section class="panel" id={id} aria-label={title} tabIndex={-1}>
      <header class="row apart">
        <h2>
          {numeral && <span class="numeral">{numeral} </span>}
          {title}
        </h2>
        {actions}
      </header>
      <div class="stack">{children}</div>
    </section>
  );
}

export interface Message {
  tone: Tone;
  title: string;
  text?: string;
}

export function Notice({ tone, title, text }: Message): VNode {
  return (
    <div class={`notice ${tone}`}>
      <Icon name={TONE_ICONS[tone]} />
      <p>
        <strong>{title}</strong> {text}
      </p>
    </div>
  );
}

/** An error that a screen reader speaks at once. */
export function Alert({ title, text }: { title: string; text: string | null }): VNode | null {
  return text ? (
    <div role="alert">
      <Notice tone="bad" title={title} text={text} />
    </div>
  ) : null;
}

export function Pill({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`pill ${tone}`}>{children}</span>;
}

/** Decoration for a count that is also written out. It is full only if `value` is `total`. */
export function Meter({ value, total }: { value: number; total: number }): VNode {
  const cells = Math.max(1, Math.min(total, METER_CELLS_MAX));
  const on = total && Math.floor((value * cells) / total);
  return (
    <div class="meter" aria-hidden="true">
      {Array.from({ length: cells }, (_, i) => (
        <span key={i} class={i < on ? "on" : ""} />
      ))}
    </div>
  );
}

interface FoldProps {
  summary: ComponentChildren;
  children: ComponentChildren;
  open?: boolean;
}

export function Fold({ summary, children, open }: FoldProps): VNode {
  return (
    <details class="fold" open={open}>
      <summary>
        {summary}
        <Icon name="chevron" />
      </summary>
      {children}
    </details>
  );
}

/** What a program printed. */
export function Output({ label, text }: { label: string; text: string }): VNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <section class="output" aria-label={label} tabIndex={0}>
      <pre>{text}</pre>
    </section>
  );
}
