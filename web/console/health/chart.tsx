/** Lines over time. The drawing stretches to its box, and all words are HTML, so that they keep
 * their size. The arrow keys do what the pointer does. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";

export interface Series {
  name: string;
  /** Null where there was nothing to measure, which leaves a gap. */
  values: (number | null)[];
}

interface ChartProps {
  label: string;
  times: string[];
  series: Series[];
  format: (value: number) => string;
  formatTime: (time: string) => string;
  /** The scale's ends, if they are not 0 and a round number above all the values. */
  scale?: [number, number];
  /** Its figures are of whole things, so the scale reaches 2 at least. */
  whole?: boolean;
}

/** The least round number, whose half is round too, that is not below `value`. */
export function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Each value is joined to the one before. One that stands alone is a dot. */
function trace(values: Series["values"], x: (i: number) => number, y: (v: number) => number) {
  let line = "";
  let dots = "";
  values.forEach((value, i) => {
    if (value === null) return;
    const [joined, goesOn] = [i - 1, i + 1].map((at) => typeof values[at] === "number");
    const place = `${x(i).toFixed(2)} ${y(value).toFixed(2)}`;
    line += (joined ? "L" : "M") + place;
    if (!joined && !goesOn) dots += `M${place}h0`;
  });
  return { line, dots };
}

export function Chart(props: ChartProps): VNode {
  const { label, times, series, format, formatTime, scale, whole } = props;
  const [chosen, setChosen] = useState<number | null>(null);
  const last = times.length - 1;
  const highest = Math.max(...series.flatMap(({ values }) => values.map((value) => value ?? 0)));
  const [low, high] = scale ?? [0, roundUp(Math.max(highest, whole ? 2 : 0) || 2)];
  const x = (i: number) => (100 * i) / last;
  const y = (value: number) => (100 * (high - value)) / (high - low);
  const choose = (i: number) => setChosen(Math.max(0, Math.min(last, Math.round(i))));

  const at = Math.min(chosen ?? last, last);
  const when = formatTime(times[at] ?? "");
  const readings = series.map(({ name, values }) => {
    const value = values[at];
    return { name, text: typeof value === "number" ? format(value) : "none" };
  });

  const point = (event: PointerEvent) => {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    choose(((event.clientX - box.left) / box.width) * last);
  };
  const step = (event: KeyboardEvent) => {
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    choose(to);
  };

  return (
    <div class="chart">
      <div class="chart-scale" aria-hidden="true">
        {[high, (high + low) / 2, low].map((value) => (
          <span key={value}>{format(value)}</span>
        ))}
      </div>
      <div
        class="chart-plot"
        role="slider"
        tabIndex={0}
        aria-label={`${label} over time`}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={at}
        aria-valuetext={`${when}: ${readings.map((r) => `${r.name} ${r.text}`).join(", ")}`}
        onPointerDown={point}
        onPointerMove={point}
        onPointerLeave={() => setChosen(null)}
        onKeyDown={step}
        onBlur={() => setChosen(null)}
      >
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          <path class="chart-grid" d="M0 0H100M0 50H100M0 100H100" />
          {chosen !== null && <path class="chart-cursor" d={`M${x(at)} 0V100`} />}
          {series.map(({ name, values }, n) => {
            const { line, dots } = trace(values, x, y);
            const value = values[at];
            const mark = typeof value === "number" ? `M${x(at)} ${y(value)}h0` : "";
            return (
              <g key={name} class={`series-${n}`}>
                <path class="chart-line" d={line} />
                <path class="chart-dots" d={dots + mark} />
              </g>
            );
          })}
        </svg>
      </div>
      <div class="chart-times" aria-hidden="true">
        {[0, Math.round(last / 2), last].map((i) => (
          <span key={i}>{formatTime(times[i] ?? "")}</span>
        ))}
      </div>
      <p class="chart-key" aria-hidden="true">
        {(series.length > 1 || chosen !== null) && readings.map(({ name, text }, n) => (
          <span key={name}>
            <i class={`series-${n}`} />
            {name} {chosen !== null && <strong>{text}</strong>}
          </span>
        ))}
        {chosen !== null && <span class="chart-when">{when}</span>}
      </p>
    </div>
  );
}
