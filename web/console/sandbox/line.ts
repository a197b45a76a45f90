/** Joins a screen to a session's terminal, and joins it again whenever the connection drops. */
import type { Terminal } from "@xterm/xterm";
import { get, socket } from "../api";
import type { Box, Description } from "./box";
import { retryDelay } from "./follow";

const BACKLOG_MAX = 2 ** 20;
const RESET = new TextEncoder().encode("\x1bc");

export interface LineState {
  phase: "connecting" | "connected" | "reconnecting" | "ended";
  why?: string;
}

interface Control {
  type: string;
  code?: number;
  message?: string;
}

export class Line {
  private socket?: WebSocket;
  private timer?: number;
  private closed = false;
  private failures = 0;
  /** False during a replay too: the screen would answer its old queries, as if typed. */
  private live = false;
  private backlog: Uint8Array[] = [];
  private backlogBytes = 0;
  private drawing = false;
  private whenDrawn?: () => void;

  constructor(
    private readonly box: Box,
    private readonly session: string,
    private readonly screen: Terminal,
    private readonly report: (state: LineState) => void,
  ) {
    const encoder = new TextEncoder();
    screen.onData((text) => this.send(encoder.encode(text)));
    screen.onBinary((text) => this.send(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    screen.onResize(() => this.claimSize());
    // There is one size for all viewers, so it goes to whoever is about to type.
    screen.textarea?.addEventListener("focus", () => this.claimSize());
    this.connect();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    const { socket } = this;
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    // Browsers log an error for one that is closed before it has opened.
    if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
    else socket.close();
  }

  private send(data: string | Uint8Array<ArrayBuffer>): void {
    if (this.live && this.socket?.readyState === WebSocket.OPEN) this.socket.send(data);
  }

  private claimSize(): void {
    this.send(JSON.stringify({ type: "resize", cols: this.screen.cols, rows: this.screen.rows }));
  }

  /** A WebSocket cannot be told to slow down, so of a flood only the newest part is drawn. */
  private show(bytes: Uint8Array): void {
    this.backlog.push(bytes);
    this.backlogBytes += bytes.length;
    while (this.backlogBytes > BACKLOG_MAX) this.backlogBytes -= this.backlog.shift()?.length ?? 0;
    if (!this.drawing) this.draw();
  }

  private draw(): void {
    if (this.closed) return;
    const { backlog, whenDrawn } = this;
    [this.backlog, this.backlogBytes, this.whenDrawn] = [[], 0, undefined];
    this.drawing = backlog.length > 0 || !!whenDrawn;
    if (!this.drawing) return;
    for (const bytes of backlog) this.screen.write(bytes);
    this.screen.write("", () => {
      whenDrawn?.();
      this.draw();
    });
  }

  private ready(opened: WebSocket): void {
    this.failures = 0;
    this.whenDrawn = () => {
      if (opened.readyState !== WebSocket.OPEN) return;
      this.live = true;
      this.claimSize();
      this.report({ phase: "connected" });
    };
    if (!this.drawing) this.draw();
  }

  private connect(): void {
    const { cols, rows } = this.screen;
    const session = encodeURIComponent(this.session);
    const opened = socket(
      `${this.box.url}/pty?session=${session}&cols=${cols}&rows=${rows}&if_running=true`,
    );
    let started = false;
    let ending: string | undefined;
    this.socket = opened;
    opened.onopen = () => this.show(RESET); // all that was on it is about to come again
    opened.onmessage = ({ data }) => {
      if (typeof data !== "string") return this.show(new Uint8Array(data));
      const { type, code, message }: Control = JSON.parse(data);
      started ||= type === "ready";
      if (type === "ready") this.ready(opened);
      else if (type === "exit") ending = `The shell ended with status ${code}.`;
      else if (type === "error" && !started) ending = `The shell did not start: ${message}.`;
    };
    opened.onclose = () => {
      this.live = false;
      this.report({ phase: ending ? "ended" : "reconnecting", why: ending });
      if (!ending) this.retry();
    };
  }

  /** A WebSocket does not say why it was refused. A plain call does, and notices a sign-out. */
  private retry(): void {
    this.timer = setTimeout(
      async () => {
        const about = await get<Description>(this.box.url).catch(() => null);
        if (this.closed) return;
        if (about?.state === "running") this.connect();
        else this.retry();
      },
      retryDelay(this.failures++),
    );
  }
}
