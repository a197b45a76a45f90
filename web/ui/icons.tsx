import type { VNode } from "preact";

const PATHS = {
  check: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  chevron: "M6 4l4 4-4 4",
  play: "M4.5 2.8v10.4L13 8z",
  stop: "M3.5 3.5h9v9h-9z",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  info: "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8zM8 7.5V11M8 5v.1",
  alert: "M8 2.2l6.3 11.3H1.7zM8 6.6v3M8 11.5v.1",
  plus: "M8 3v10M3 8h10",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  fork: "M4 2.5v1.5c0 3 4 2.5 4 5.5v4M12 2.5V4c0 3-4 2.5-4 5.5",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  external: "M6.5 3.5h-4v10h10v-4M9.5 2.5h4v4M13.5 2.5l-6 6",
  file: "M3.5 2h5.5l3.5 3.5V14h-9zM9 2v3.5h3.5",
  refresh: "M13.2 9a5.3 5.3 0 11-.9-4.1M12.8 2v3.3H9.5",
  box: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 8l5.5-3.2M8 8v6.2",
  pulse: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  bars: "M3 13.5v-5M8 13.5v-11M13 13.5v-8",
  servers: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.7v.1M5 11.2v.1",
  key: "M5 8a3 3 0 100 6 3 3 0 000-6zM7.2 8.8L13.5 2.5M11 5l2 2",
  flask: "M5.5 2h5M6.5 2v4.5L2.8 13.5h10.4L9.5 6.5V2M4.7 10h6.6",
  rewind: "M2.5 3v3.5H6M2.8 6.5a5.4 5.4 0 11-.1 3",
  clip: "M13 7.5l-5 5a3.2 3.2 0 01-4.5-4.5l5-5a2.1 2.1 0 013 3l-5 5a1 1 0 01-1.5-1.5l4.5-4.5",
  chat: "M2.5 3h11v8h-6l-3 2.5V11h-2z",
  wrench: "M13.8 4.5a3.5 3.5 0 01-4.6 4.2L4.5 13.5l-2-2 4.8-4.7a3.5 3.5 0 014.2-4.6L9.5 4.5l2 2z",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M10.5 5l3 3-3 3",
};
export type IconName = keyof typeof PATHS;

/** Decoration: words beside it must say the same. */
export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Brand(): VNode {
  return (
    <span class="brand">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <path d="M12 3l4.5 3.9V4.5H19v4.6l3 2.6V21h-7.5v-6.5h-5V21H2v-9.3z" />
      </svg>
      bothy
    </span>
  );
}
