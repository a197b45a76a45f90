/** Requests to bothyd. Nothing here needs a secure context: a LAN may have only plain HTTP. */
import { sentence } from "./text";

const ANSWER_WAIT_MS = 60_000;
const KEEPALIVE_LENGTH_MAX = 16_000; // browsers allow 64 KiB, for all such requests together
const BLOB_LIFE_MS = 60_000;

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** A sentence to show, for anything that the functions below throw. */
export function explain(error: unknown): string {
  return error instanceof Refusal ? sentence(error.message) : "The server cannot be reached.";
}

/** Throws a Refusal unless the status is 2xx. A short request outlives the page, unless `tied`. */
export async function request(
  method: string,
  url: string,
  value?: object,
  tied = false,
): Promise<Response> {
  const body = method === "GET" ? undefined : JSON.stringify(value ?? {});
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), ANSWER_WAIT_MS);
  const response = await fetch(url, {
    method,
    body,
    headers: body ? { "Content-Type": "application/json" } : {},
    cache: "no-store",
    keepalive: !tied && body !== undefined && body.length < KEEPALIVE_LENGTH_MAX,
    signal: patience.signal,
  }).finally(() => clearTimeout(timer));
  return accepted(response);
}

/** The response if its status is 2xx, and else its Refusal. */
export async function accepted(response: Response): Promise<Response> {
  if (response.ok) return response;
  const { status } = response;
  const failure: { error?: string; code?: string } | null = await response.json().catch(() => null);
  throw new Refusal(status, failure?.error ?? `the server answered ${status}`, failure?.code);
}

export interface RawEvent {
  name: string;
  data: string;
  id?: string;
}

/** The server-sent events of a response. EventSource can neither POST nor send a key. */
export async function* rawEvents(response: Response): AsyncGenerator<RawEvent> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
      const blocks = (rest + piece.value).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const block of blocks) {
        const lines = block.split("\n");
        const field = (key: string) =>
          lines.flatMap((line) => (line.startsWith(key) ? line.slice(key.length).trim() : []));
        const data = field("data:").join("\n");
        if (data) yield { name: field("event:")[0] ?? "message", data, id: field("id:")[0] };
      }
    }
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/** The same, where all data is JSON. */
export async function* events<T extends { name: string; data: unknown }>(
  response: Response,
): AsyncGenerator<T> {
  for await (const event of rawEvents(response))
    yield { ...event, data: JSON.parse(event.data) } as unknown as T;
}

/** Saves an attachment, and returns its name. A plain link would save an error too. */
export async function save(response: Response, fallback = "download"): Promise<string> {
  const link = document.createElement("a");
  const disposition = response.headers.get("Content-Disposition") ?? "";
  link.download = /filename="?([^";]+)/.exec(disposition)?.[1] ?? fallback;
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), BLOB_LIFE_MS);
  return link.download;
}
