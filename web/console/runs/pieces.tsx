/** What the pages of agents and of repairs share. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Alert, Notice, Pill, type Tone } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { Icon } from "../../ui/icons";
import { count } from "../../ui/text";
import { type Load, Loaded } from "../load";
import { Page } from "../page";
import { href } from "../router";
import type { Feed } from "./follow";
import type { Agent, Repair } from "./shapes";

const TEXT_MAX = 20_000;
const NEAR_END_PX = 60;

export const BACK = { text: "Runs", href: href("runs") };

const TONES: Record<string, Tone> = {
  repaired: "good",
  passing: "good",
  healthy: "good",
  "needs approval": "warn",
  stopped: "warn",
  stuck: "warn",
  "hit a limit": "warn",
  interrupted: "warn",
  failed: "bad",
  failing: "bad",
  unrepaired: "bad",
  error: "bad",
};

export function Status({ word }: { word: string }): VNode {
  return (
    <Pill tone={TONES[word] ?? "plain"}>
      {word === "working" && <span class="spinner" />}
      {word}
    </Pill>
  );
}

export function ending(status: string): string {
  return status === "limit" ? "hit a limit" : status;
}

/** A completed turn is not green: that is kept for what checks have shown. */
export function agentStatus({ state, kind, last_status }: Agent): string {
  if (state !== "idle") return state === "waiting" ? "needs approval" : state;
  return kind === "build" && last_status === "completed"
    ? "healthy"
    : ending(last_status ?? "idle");
}

export function repairStatus({ state, status }: Repair): string {
  return state === "running" ? "working" : state === "finished" ? (status ?? state) : state;
}

export function Mark({ tone }: { tone: Tone | "busy" }): VNode {
  const icons = { plain: "info", good: "check", warn: "alert", bad: "cross" } as const;
  const words = { plain: "", good: "Passed:", warn: "Note:", bad: "Failed:", busy: "Under way:" };
  return (
    <span class={`mark ${tone}`}>
      {tone === "busy" ? <span class="spinner" /> : <Icon name={icons[tone]} />}
      <span class="unseen">{words[tone]}</span>
    </span>
  );
}

interface DetailProps {
  summary: ComponentChildren;
  /** Called only while it is open, so that what is folded costs nothing. */
  children: () => ComponentChildren;
  /** Until a person opens or closes it. */
  open?: boolean;
}

export function Detail({ summary, children, open: preset = false }: DetailProps): VNode {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? preset;
  return (
    <div class="detail">
      <button type="button" aria-expanded={open} onClick={() => setChosen(!open)}>
        {summary}
        <Icon name="chevron" />
      </button>
      {open && <div class="stack tight">{children()}</div>}
    </div>
  );
}

/** Printed text, with the middle of a long one left out until it is asked for. */
export function Printed({ label, text }: { label: string; text: string }): VNode | null {
  const [whole, setWhole] = useState(false);
  const cut = !whole && text.length > TEXT_MAX;
  const shown = cut ? `${text.slice(0, TEXT_MAX / 2)}\n…\n${text.slice(-TEXT_MAX / 2)}` : text;
  return text.trim() ? (
    <div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <figure class="output" aria-label={label} tabIndex={0}>
        <pre>{shown.trimEnd()}</pre>
      </figure>
      {cut && (
        <Button kind="quiet" onPress={() => setWhole(true)}>
          Show all {count(text.length, "character")}
        </Button>
      )}
    </div>
  ) : null;
}

export function Figures({ figures }: { figures: [string, string, string?][] }): VNode {
  return (
    <dl class="run-figures">
      {figures.map(([label, value, hint]) => (
        <div key={label}>
          <dt class="caption">{label}</dt>
          <dd>
            <strong>{value}</strong>
            {hint && (
              <p class="hint clipped" title={hint}>
                {hint}
              </p>
            )}
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** Reloads whenever `version` moves on. */
export function useReloading(reload: () => Promise<void>, version: number): void {
  const seen = useRef(version);
  useEffect(() => {
    if (seen.current !== version) void reload();
    seen.current = version;
  }, [version]);
}

/** In place of a run that has not come, or cannot. */
export function Absent({ load }: { load: Load<unknown> }): VNode {
  return (
    <Page title="Run" back={BACK}>
      <Loaded load={load} what="this run">
        {() => null}
      </Loaded>
    </Page>
  );
}

export function Pane({ top, children }: { top?: VNode; children: ComponentChildren }): VNode {
  return (
    <div class="pane results">
      {top && <header>{top}</header>}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <section class="stack" aria-label="Results" tabIndex={0}>
        {children}
      </section>
    </div>
  );
}

export function Connection({ feed }: { feed: Feed }): VNode | null {
  if (feed.refused) return <Alert title="The trace has ended." text={feed.refused} />;
  return feed.lost ? (
    <div role="status">
      <Notice tone="warn" title="Reconnecting." text="The trace will go on from where it is." />
    </div>
  ) : null;
}

/** Stays at its end as it grows, unless the reader has gone back. */
export function Scroller({ children }: { children: ComponentChildren }): VNode {
  const box = useRef<HTMLElement>(null);
  const last = useRef(0);
  const [behind, setBehind] = useState(false);
  // Scrolls are told late, so it looks for itself, before the new entries move anything.
  const leaving = box.current && box.current.scrollTop < last.current && !atEnd(box.current);
  useLayoutEffect(() => {
    const it = box.current;
    if (!it || behind || leaving) return;
    it.scrollTop = it.scrollHeight;
    last.current = it.scrollTop;
  });

  useEffect(() => {
    const it = box.current;
    if (!it || behind) return;
    const sizes = new ResizeObserver(() => it.scrollTo(0, it.scrollHeight));
    sizes.observe(it);
    return () => sizes.disconnect();
  }, [behind]);

  function scrolled({ currentTarget: it }: { currentTarget: HTMLElement }): void {
    if (atEnd(it)) setBehind(false);
    else if (it.scrollTop < last.current) setBehind(true);
    last.current = it.scrollTop;
  }

  return (
    <div class="scroller">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <section ref={box} aria-label="Trace" tabIndex={0} onScroll={scrolled}>
        {children}
      </section>
      {behind && <Button onPress={() => setBehind(false)}>Go to the latest</Button>}
    </div>
  );
}

function atEnd(box: HTMLElement): boolean {
  return box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;
}

interface LatestProps<T> {
  items: T[];
  step: number;
  children: (item: T, index: number) => VNode | null;
}

/** Only the last of a long list, and more on request. */
export function Latest<T>({ items, step, children }: LatestProps<T>): VNode {
  const [from, setFrom] = useState(Number.POSITIVE_INFINITY);
  // It moves on in strides, so that what is being read does not slip away with each new item.
  const first = Math.min(from, Math.max(0, Math.floor(items.length / step - 1) * step));
  return (
    <ol class="bare trace">
      {first > 0 && (
        <li class="earlier">
          <Button kind="quiet" onPress={() => setFrom(first - step)}>
            Show earlier ({first.toLocaleString("en")} more)
          </Button>
        </li>
      )}
      {items.slice(first).map((item, i) => children(item, first + i))}
    </ol>
  );
}
