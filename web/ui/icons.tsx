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
