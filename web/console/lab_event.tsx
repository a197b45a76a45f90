/** A lab event, and the form that makes or changes one. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Pill } from "../ui/blocks";
import { Field } from "../ui/controls";
import { call, path, Refusal } from "./api";
import { Dialog } from "./dialog";
import { go, href } from "./router";

const TEXT_MAX = 80;
const DIGITS_MAX = 15;

export interface LabEvent {
  id: string;
  name: string;
  code: string;
  model: string;
  runs: number;
  seats: number;
  participants: number;
  tokens: number | null;
  tokens_spent: number;
  opens_at: string | null;
  closes_at: string | null;
  paused: boolean;
}

export const titleOf = (event: LabEvent): string => event.name || "Unnamed event";

export function EventState({ event }: { event: LabEvent }): VNode {
  if (event.closes_at && Date.parse(event.closes_at) <= Date.now())
    return <Pill tone="plain">closed</Pill>;
  if (event.opens_at && Date.parse(event.opens_at) > Date.now())
    return <Pill tone="plain">not yet open</Pill>;
  return event.paused ? <Pill tone="warn">paused</Pill> : <Pill tone="good">open</Pill>;
}

/** Undefined if nothing was typed. */
export function wholeNumber(label: string, typed: string): number | undefined {
  const text = typed.trim();
  if (!/^\d*$/.test(text)) throw new Refusal(400, `${label} must be a whole number, such as 40.`);
  return text ? Number(text) : undefined;
}

/** As a datetime-local input has it. */
function localTime(time: string | null | undefined): string {
  if (!time) return "";
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function draftOf(event?: LabEvent) {
  return {
    name: event?.name ?? "",
    code: event?.code ?? "",
    runs: String(event?.runs ?? 30),
    seats: String(event?.seats ?? 500),
    tokens: String(event?.tokens ?? ""),
    opens_at: localTime(event?.opens_at),
    closes_at: localTime(event?.closes_at),
  };
}

type Draft = ReturnType<typeof draftOf>;

/** Only what was changed, so that the rest stays exactly as it is. */
function changesOf(draft: Draft, before: Draft | undefined): object {
  const instant = (typed: string) => (typed ? new Date(typed).toISOString() : null);
  const fields: Record<keyof Draft, unknown> = {
    name: draft.name,
    code: draft.code.trim(),
    runs: wholeNumber("Runs each", draft.runs),
    seats: wholeNumber("Seats", draft.seats),
    tokens: wholeNumber("The cap on tokens", draft.tokens) ?? null,
    opens_at: instant(draft.opens_at),
    closes_at: instant(draft.closes_at),
  };
  const names = Object.keys(fields) as (keyof Draft)[];
  const changed = names.filter((name) => draft[name] !== (before?.[name] ?? ""));
  return Object.fromEntries(changed.map((name) => [name, fields[name]]));
}

export function EventForm({ event, onClose }: { event?: LabEvent; onClose: () => void }): VNode {
  const [draft, setDraft] = useState(draftOf(event));
  const set = (name: keyof Draft, value: string) => setDraft((old) => ({ ...old, [name]: value }));
  const field = (name: keyof Draft, label: string, maxLength: number, hint?: string) => (
    <Field {...{ label, maxLength, hint }} value={draft[name]} onChange={(value) => set(name, value)} />
  );
  const time = (name: keyof Draft, label: string) => (
    <label class="field">
      <span class="label">{label}</span>
      <input type="datetime-local" value={draft[name]} onInput={(e) => set(name, e.currentTarget.value)} />
    </label>
  );
  async function submit(): Promise<void> {
    const changes = changesOf(draft, event && draftOf(event));
    if (event) await call("PATCH", path`/v1/labs/${event.id}`, changes);
    else go(href("labs", (await call<LabEvent>("POST", "/v1/labs", changes)).id));
  }
  return (
    <Dialog title={event ? "Change the event" : "New event"} action={event ? "Save" : "Create"} onSubmit={submit} onClose={onClose}>
      {field("name", "Name", TEXT_MAX)}
      {field("code", "Code", TEXT_MAX, "What participants type. Leave it empty for a random one.")}
      <div class="pair">
        {field("runs", "Runs each", DIGITS_MAX)}
        {field("seats", "Seats", DIGITS_MAX)}
      </div>
      {field("tokens", "Cap on model tokens", DIGITS_MAX, "For the whole event. Empty is no cap.")}
      <div class="pair">
        {time("opens_at", "Opens")}
        {time("closes_at", "Closes")}
      </div>
    </Dialog>
  );
}
