/** One sandbox, as its page's tabs see it. */
import { call, path, Refusal, send } from "../api";
import { href } from "../router";

export interface Description {
  id: string;
  name: string | null;
  state: "running" | "sleeping" | "paused";
  image: string;
  limits: { memory_mb: number; cpus: number; disk_mb: number };
  disk_used: { bytes: number } | null;
  ephemeral: boolean;
  created_at: string;
  expires_at: string | null;
  node?: string | null;
  /** Set once it has been woken from a checkpoint because its node was lost. */
  recovered?: { at: string; files_from: string } | null;
}

export interface TabProps {
  box: Box;
  query: URLSearchParams;
}

/** The page learns of a pause only later, so the server is told to refuse rather than undo it. */
const NO_WAKE = { "Bothy-Wake": "false" };

export class Box {
  readonly id: string;
  readonly url: string;

  constructor(
    readonly about: Description,
    readonly tenant: string,
    /** Reads `about` again. */
    readonly refresh: () => Promise<void>,
  ) {
    this.id = about.id;
    this.url = path`/v1/sandbox/${about.id}`;
  }

  get title(): string {
    return this.about.name ?? this.id;
  }

  href(tab: string, query?: Record<string, string>): string {
    return href("sandboxes", this.id, tab) + (query ? `?${new URLSearchParams(query)}` : "");
  }

  /** A call that needs the sandbox to run, and never wakes it. */
  async inside(method: string, route: string, body?: object, signal?: AbortSignal) {
    try {
      return await send(method, this.url + route, body, { signal, headers: NO_WAKE });
    } catch (thrown) {
      if (refusedAs(thrown, "sandbox_not_running")) await this.refresh();
      throw thrown;
    }
  }

  async tool<T>(name: string, request: object, signal?: AbortSignal): Promise<T> {
    return (await this.inside("POST", `/tools/${name}`, request, signal)).json();
  }

  async change(verb: "pause" | "resume"): Promise<void> {
    await call("POST", `${this.url}/${verb}`);
    await this.refresh();
  }
}

export function refusedAs(thrown: unknown, ...codes: string[]): boolean {
  return thrown instanceof Refusal && codes.includes(thrown.code ?? "");
}

export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}
