import "./health.css";
import type { ComponentChildren, VNode } from "preact";
import { Pill } from "../../ui/blocks";
import { Segments } from "../../ui/controls";
import { clock, count, duration, money } from "../../ui/text";
import { Loaded, useGet } from "../load";
import { Page } from "../page";
import { go, href, type PageProps } from "../router";
import { Chart, roundUp } from "./chart";

const REFRESH_MS = 10_000;
const RANGES = [
  { value: "1h", text: "Hour" },
  { value: "24h", text: "Day" },
  { value: "7d", text: "Week" },
  { value: "30d", text: "30 days" },
];

type Measure = number | null;

interface Starts {
  count: number;
  p50_ms: Measure;
  p95_ms: Measure;
}

interface Point {
  time: string;
  sandbox_start: Starts;
  app_start: Starts;
  crashes: number;
  restarts: number;
  crashes_per_hour: Measure;
  restarts_per_hour: Measure;
  sandboxes: Measure;
  previews: Measure;
  preview_requests: number;
  preview_availability: Measure;
  preview_hours: number;
  cost_per_preview_hour: Measure;
}

interface Health {
  step_s: number;
  currency: string;
  draining: boolean;
  now: { sandboxes: number; previews: number };
  total: Point;
  points: Point[];
}

interface Figure {
  title: string;
  format: (value: number) => string;
  lines: Record<string, (point: Point) => Measure>;
  /** Above the chart: values and their words, in place of each line's total. */
  headline?: [string, string][];
  note: string;
  /** In place of a chart that would have nothing in it. */
  empty?: ComponentChildren;
  scale?: [number, number];
  whole?: boolean;
}

const plain = (n: number) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 2 : 0 });

/** Rounded down, so that only a perfect record is 100%. */
const percent = (share: number) => `${Math.floor(share * 10_000 + 1e-6) / 100}%`;

function tally(n: number, one: string, many: string): [string, string] {
  return [plain(n), n === 1 ? one : many];
}

function startUp(title: string, of: (point: Point) => Starts, total: Point): Figure {
  return {
    title,
    format: duration,
    lines: { p50: (point) => of(point).p50_ms, p95: (point) => of(point).p95_ms },
    note: count(of(total).count, "start"),
  };
}

function figures({ now, total, points, currency }: Health): Figure[] {
  const worst = Math.max(0.01, ...points.map((point) => 1 - (point.preview_availability ?? 1)));
  return [
    {
      ...startUp("Sandbox start-up", (point) => point.sandbox_start, total),
      empty: "No sandbox has started in this time. Create one under Sandboxes.",
    },
    {
      ...startUp("App start-up", (point) => point.app_start, total),
      empty: (
        <>
          No app has started in this time. Build one under Runs, or use <code>bothy app</code>.
        </>
      ),
    },
    {
      title: "Active now",
      format: plain,
      lines: { sandboxes: (point) => point.sandboxes, previews: (point) => point.previews },
      headline: [tally(now.sandboxes, "sandbox", "sandboxes"), tally(now.previews, "preview", "previews")],
      whole: true,
      note: "The chart shows averages",
    },
    {
      title: "Crashes and restarts",
      format: (n) => `${plain(n)}/h`,
      lines: {
        crashes: (point) => point.crashes_per_hour,
        restarts: (point) => point.restarts_per_hour,
      },
      headline: [tally(total.crashes, "crash", "crashes"), tally(total.restarts, "restart", "restarts")],
      note: `Crash rate ${plain(total.crashes_per_hour ?? 0)}/h`,
      whole: true,
    },
    {
      title: "Preview availability",
      format: percent,
      lines: { answered: (point) => point.preview_availability },
      note: count(total.preview_requests, "request"),
      scale: [1 - roundUp(worst), 1],
      empty: (
        <>
          Nobody has visited a preview in this time. <code>bothy expose</code> gives a port one.
        </>
      ),
    },
    {
      title: "Cost per preview hour",
      format: (amount) => money(amount, currency),
      lines: { "an hour": (point) => point.cost_per_preview_hour },
      note: `${duration(total.preview_hours * 3_600_000)} of previews`,
      empty: total.preview_hours ? (
        <>
          To see costs, set <code>prices</code> in the server's settings, and restart it.
        </>
      ) : (
        <>
          No preview has been active in this time. Its cost comes from <code>prices</code> in the
          settings.
        </>
      ),
    },
  ];
}

function dayAndHour(time: string): string {
  return new Date(time).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
  });
}

function Card({ figure, health }: { figure: Figure; health: Health }): VNode {
  const { title, format, note, scale, whole } = figure;
  const lines = Object.entries(figure.lines);
  const measured = lines.every(([, of]) => of(health.total) !== null);
  const headline = figure.headline ?? lines.map(([name, of]) => [format(of(health.total) ?? 0), name]);
  return (
    <section class="card health-card" aria-label={title}>
      <header class="row apart">
        <h2>{title}</h2>
        {measured && <span class="hint">{note}</span>}
      </header>
      {!measured ? (
        <div class="health-empty">
          <p>{figure.empty ?? "Nothing has been measured in this time."}</p>
        </div>
      ) : (
        <>
          <p class="health-headline">
            {headline.map(([value, name]) => (
              <span key={name}>
                <strong>{value}</strong> {name}{" "}
              </span>
            ))}
          </p>
          <Chart
            label={title}
            times={health.points.map((point) => point.time)}
            series={lines.map(([name, of]) => ({ name, values: health.points.map(of) }))}
            format={format}
            formatTime={health.step_s < 3600 ? clock : dayAndHour}
            scale={scale} whole={whole}
          />
        </>
      )}
    </section>
  );
}

export function HealthPage({ query }: PageProps): VNode {
  const range = RANGES.find(({ value }) => value === query.get("range"))?.value ?? "1h";
  const load = useGet<Health>(`/v1/metrics?range=${range}`, REFRESH_MS);
  const choose = (chosen: string) => go(`${href("health")}?range=${chosen}`, { replace: true });
  return (
    <Page
      title="Health"
      badge={load.data?.draining && <Pill tone="warn">draining</Pill>}
      lead={
        <>
          The whole server, across tenants. Prometheus finds the same at <code>/metrics</code>.
        </>
      }
      actions={<Segments label="Range" options={RANGES} value={range} onChange={choose} />}
    >
      <Loaded load={load} what="the figures">
        {(health) => (
          <div class="health">
            {figures(health).map((figure) => (
              <Card key={figure.title} figure={figure} health={health} />
            ))}
          </div>
        )}
      </Loaded>
    </Page>
  );
}
