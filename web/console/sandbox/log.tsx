import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { bytes } from "../../ui/text";
import { path, rawEvents } from "../api";
import { type Box, fromBase64, refusedAs } from "./box";
import { useFollow } from "./follow";

const SHOWN_MAX = 200_000; // characters
const PIECES_MAX = 2000;
const DRAW_MS = 100;
const NEAR_END_PX = 24;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds a terminal's escape sequences
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()]?[0-Z])/g;

type Stream = "stdout" | "stderr";

interface Piece {
  serial: number;
  kind: Stream | "note";
  text: string;
}

/** The end of a process's output, and where to go on from. */
class Tail {
  pieces: Piece[] = [];
  cut = false;
  offsets = { stdout: 0, stderr: 0 };
  private decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  private length = 0;
  private serial = 0;

  take(stream: Stream, data: Uint8Array): void {
    this.offsets[stream] += data.length;
    this.add(stream, this.decoders[stream].decode(data, { stream: true }));
  }

  skip(stream: Stream, count: number): void {
    this.offsets[stream] += count;
    this.add("note", `\n[${bytes(count)} of ${stream} is no longer kept]\n`);
  }

  private add(kind: Piece["kind"], text: string): void {
    const last = this.pieces.at(-1);
    if (last?.kind === kind) last.text += text;
    else this.pieces.push({ serial: this.serial++, kind, text });
    this.length += text.length;
    for (let first = this.pieces[0]; first; first = this.pieces[0]) {
      const excess = this.pieces.length > PIECES_MAX ? Infinity : this.length - SHOWN_MAX;
      if (excess <= 0) break;
      this.cut = true;
      this.length -= Math.min(excess, first.text.length);
      first.text = first.text.slice(excess);
      if (!first.text) this.pieces.shift();
    }
  }
}

/** Without colours, and with a line that was written over as it ended up. */
function plain(text: string): string {
  const lines = text.replace(ESCAPES, "").split(/\r*\n/);
  return lines.map((line) => line.slice(line.lastIndexOf("\r", line.length - 2) + 1)).join("\n");
}

export function LiveLog({ box, id }: { box: Box; id: string }): VNode {
  const [tail] = useState(() => new Tail());
  const [, setDrawn] = useState(0);
  const [over, setOver] = useState(false);
  const view = useRef<HTMLElement>(null);
  const atEnd = useRef(true);
  const timer = useRef(0);

  async function follow(signal: AbortSignal): Promise<boolean> {
    const { stdout, stderr } = tail.offsets;
    const route = path`/processes/${id}/logs?follow=true&stdout_offset=${stdout}&stderr_offset=${stderr}`;
    for await (const { name, data } of rawEvents(
      await box.inside("GET", route, undefined, signal),
    )) {
      if (name === "exit") return true;
      if (name === "stdout" || name === "stderr") tail.take(name, fromBase64(data));
      if (name === "dropped") {
        const dropped: { stream: Stream; bytes: number } = JSON.parse(data);
        tail.skip(dropped.stream, dropped.bytes);
      }
      timer.current ||= setTimeout(() => {
        timer.current = 0;
        setDrawn((drawn) => drawn + 1);
      }, DRAW_MS);
    }
    return false;
  }

  useFollow(async (signal) => {
    const done = over || (await follow(signal).catch((thrown) => refusedAs(thrown, "not_found")));
    setOver(done);
    return done;
  });
  useLayoutEffect(() => {
    if (atEnd.current) view.current?.scrollTo(0, view.current.scrollHeight);
  });

  function onScroll({ currentTarget: log }: { currentTarget: HTMLElement }): void {
    atEnd.current = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX;
  }

  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <section class="box-log" aria-label="Output" tabIndex={0} ref={view} onScroll={onScroll}>
      {tail.cut && <p class="hint">Only the end is shown.</p>}
      {tail.pieces.length === 0 && (
        <p class="hint">{over ? "It printed nothing." : "No output yet."}</p>
      )}
      <pre>
        {tail.pieces.map(({ serial, kind, text }) => (
          <span key={serial} class={`box-${kind}`}>
            {plain(text)}
          </span>
        ))}
      </pre>
    </section>
  );
}
