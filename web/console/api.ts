/** The public API, as whoever is signed in. The credential is in no cookie and no URL, so nothing
 * but this origin's own scripts can use it. Every failure is one that `explain` can word. */
import { accepted } from "../ui/http";

export { events, explain, type RawEvent, Refusal, rawEvents, save } from "../ui/http";

const STORED = "bothy.session.1";

export interface Identity {
  tenant: string;
  operator: boolean;
  key_id: string;
}

export interface Options {
  signal?: AbortSignal;
  headers?: Record<string, string>;
}

/** A string, Blob, FormData or byte array goes as it is, and any other object as JSON. */
type Body = string | object;

/** A session's token. A key is never kept. */
export const credential = {
  get: (): string | null => localStorage.getItem(STORED),
  set(token: string | null): void {
    if (token) localStorage.setItem(STORED, token);
    else localStorage.removeItem(STORED);
  },
  /** For a change that another tab makes. */
  watch(listener: () => void): void {
    addEventListener("storage", ({ key }) => (key === STORED || key === null) && listener());
  },
  /** Called when the server stops taking it. */
  onRefused: (): void => {},
};

/** A template tag that escapes each value: path`/v1/sandbox/${id}/ports`. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

function isRaw(body: Body): body is string | Blob | FormData | Uint8Array<ArrayBuffer> {
  return (
    typeof body === "string" || [Blob, FormData, Uint8Array].some((type) => body instanceof type)
  );
}

/** The unread response, for `events`, `rawEvents`, `save` or its bytes. Throws unless it is 2xx. */
export async function send(
  method: string,
  url: string,
  body?: Body,
  { signal, headers }: Options = {},
): Promise<Response> {
  const token = credential.get();
  const json = body !== undefined && !isRaw(body);
  const response = await fetch(url, {
    method,
    body: body === undefined || isRaw(body) ? body : JSON.stringify(body),
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(json && { "Content-Type": "application/json" }),
      "Bothy-Lazy-Start": "false", // a stale page must not bring a deleted sandbox back
      ...headers,
    },
    cache: "no-store",
    credentials: "omit",
    signal,
  });
  if (response.status === 401 && token && token === credential.get()) credential.onRefused();
  return accepted(response);
}

/** The JSON answer, or undefined for a 204. */
export async function call<T = void>(
  method: string,
  url: string,
  body?: Body,
  options?: Options,
): Promise<T> {
  const response = await send(method, url, body, options);
  return response.status === 204 ? (undefined as T) : response.json();
}

export function get<T>(url: string, signal?: AbortSignal): Promise<T> {
  return call<T>("GET", url, undefined, { signal });
}

/** Exchanges a key, or a link's token, for a session. */
export async function openSession(secret: string): Promise<string> {
  const headers = { Authorization: `Bearer ${secret}` };
  const response = await accepted(await fetch("/v1/signin", { method: "POST", headers }));
  return (await response.json()).token;
}

/** A WebSocket that gives ArrayBuffers. The credential goes as a subprotocol. */
export function socket(url: string): WebSocket {
  const origin = location.origin.replace(/^http/, "ws");
  const made = new WebSocket(origin + url, ["bothy", `bearer.${credential.get()}`]);
  made.binaryType = "arraybuffer";
  return made;
}

