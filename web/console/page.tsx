/** The pieces that the console's pages are made of. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Pill, type Tone } from "../ui/blocks";
import { Icon, type IconName } from "../ui/icons";
import { ago } from "../ui/text";

interface PageFrameProps {
  title: string;
  /** Beside the title, such as a Pill. */
  badge?: ComponentChildren;
  /** Under the title. */
  lead?: ComponentChildren;
  back?: { text: string; href: string };
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, badge, lead, back, actions, children }: PageFrameProps): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · bothy`;
  }, [title]);
  // One page has replaced another, so the keyboard and the screen reader start at its top.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    heading.current?.focus({ preventScroll: true });
  }, []);
  return (
    <div class="page stack">
      <header class="row apart">
        <div class="page-title">
          {back && (
            <a class="back" href={back.href}>
              <Icon name="chevron" />
              {back.text}
            </a>
          )}
          <div class="row">
            <h1 ref={heading} tabIndex={-1}>
              {title}
            </h1>
            {badge}
          </div>
          {lead && <div class="lead">{lead}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

interface TabsProps {
  label: string;
  tabs: { text: string; href: string; current: boolean }[];
}

/** Links, so that each tab has an address. */
export function Tabs({ label, tabs }: TabsProps): VNode {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ text, href, current }) => (
        <a key={href} href={href} aria-current={current ? "page" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

interface EmptyProps {
  icon?: IconName;
  title: string;
  /** What this place is for, and the next step. */
  children: ComponentChildren;
  action?: ComponentChildren;
  /** The same step on the command line. */
  command?: string;
}

export function Empty({ icon, title, children, action, command }: EmptyProps): VNode {
  return (
    <div class="empty">
      {icon && <Icon name={icon} />}
      <h2>{title}</h2>
      <p>{children}</p>
      {action}
      {command && <pre>{command}</pre>}
    </div>
  );
}

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** Figures and actions go right, and the title of actions is only spoken. Prose spans a card. */
  kind?: "figure" | "actions" | "prose";
}

interface TableProps<T> {
  label: string;
  columns: Column<T>[];
  rows: T[];
  keyOf: (row: T) => string | number;
}

/** On a narrow screen each row is a card, headed by its first cell. */
export function Table<T>({ label, columns, rows, keyOf }: TableProps<T>): VNode {
  return (
    <table class="table" aria-label={label}>
      <thead>
        <tr>
          {columns.map(({ title, kind }) => (
            <th key={title} scope="col" class={`caption ${kind ? `cell-${kind}` : ""}`}>
              <span class={kind === "actions" ? "unseen" : ""}>{title}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ title, kind, cell }) => (
              <td key={title} class={kind && `cell-${kind}`} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface PagerProps {
  cursor: string;
  next: string | null;
  /** The address of the page at a cursor, which is empty for the first. */
  hrefAt: (cursor: string) => string;
}

export function Pager({ cursor, next, hrefAt }: PagerProps): VNode | null {
  return cursor || next ? (
    <nav class="row" aria-label="Pages">
      {cursor && <a href={hrefAt("")}>First page</a>}
      {next && <a href={hrefAt(next)}>Next page</a>}
    </nav>
  ) : null;
}

export function When({ time }: { time: string }): VNode {
  return (
    <time class="when" dateTime={time} title={new Date(time).toLocaleString()}>
      {ago(time)}
    </time>
  );
}

const STATE_TONES: Record<string, Tone> = { running: "good", paused: "warn" };

export function SandboxState({ state }: { state: string }): VNode {
  return <Pill tone={STATE_TONES[state] ?? "plain"}>{state}</Pill>;
}

/** A preview is a stranger's page. It keeps its own origin, and cannot navigate this one. */
export function PreviewFrame({ url, title }: { url: string; title: string }): VNode {
  return (
    <iframe
      class="preview-frame"
      src={url}
      title={title}
      referrerpolicy="no-referrer"
      sandbox="allow-scripts allow-same-origin allow-forms allow-modals allow-downloads"
    />
  );
}
