import { useEffect, useState } from "preact/hooks";
import { explain, Refusal, rawEvents, send } from "../api";

const SILENCE_MS = 40_000; // the server writes at least a comment every 15 s
const RETRY_MS = { first: 250, longest: 4000 };
const DRAW_MS = 80;

export interface Feed {
  /** The number of the last event that it has. */
  latest: number;
  /** The connection is lost, and is being tried again. */
  lost: boolean;
  /** Why it has given up. */
  refused?: string;
}

/** A connection can die without a word, and then only the silence tells. */
function watched(response: Response, onBytes: () => void): Response {
  const tap = new TransformStream({
    transform(bytes, out) {
      onBytes();
      out.enqueue(bytes);
    },
  });
  return new Response(response.body?.pipeThrough(tap));
}

/** Gives `take` each numbered event of a stream once, in order, whatever becomes of the connection
 * or the server. It draws the caller again a few times a second at most. A hidden tab lets go of
 * its connection, since a browser has only six for one server. */
export function useFeed<Event>(url: string, take: (event: Event) => void): Feed {
  const [shown, setShown] = useState<Feed>({ latest: 0, lost: false });

  useEffect(() => {
    const feed: Feed = { latest: 0, lost: false };
    const timers: { draw?: number; retry?: number; silence?: number } = {};
    let connection: AbortController | undefined;
    let pause = RETRY_MS.first;

    function update(change: Partial<Feed>): void {
      Object.assign(feed, change);
      timers.draw ??= setTimeout(() => {
        timers.draw = undefined;
        setShown({ ...feed });
      }, DRAW_MS);
    }

    /** Returns whether the server has said that there will be no more. */
    async function read(mine: AbortController): Promise<boolean> {
      const heard = () => {
        clearTimeout(timers.silence);
        timers.silence = setTimeout(() => mine.abort(), SILENCE_MS);
      };
      heard();
      const headers = { "Last-Event-ID": String(feed.latest) };
      const response = await send("GET", url, undefined, { signal: mine.signal, headers });
      update({ lost: false });
      for await (const { id, name, data } of rawEvents(watched(response, heard))) {
        if (mine !== connection) break;
        const event = { number: Number(id), type: name, data: JSON.parse(data) };
        update({ latest: event.number });
        take(event as Event);
        pause = RETRY_MS.first;
      }
      return response.status === 204;
    }

    function hangUp(): void {
      connection?.abort();
      connection = undefined;
      clearTimeout(timers.retry);
      clearTimeout(timers.silence);
    }

    async function connect(): Promise<void> {
      hangUp();
      if (document.hidden) return;
      const mine = new AbortController();
      connection = mine;
      const over = await read(mine).catch((thrown) => {
        const final = thrown instanceof Refusal && thrown.status < 500 && thrown.status !== 429;
        if (mine === connection) update(final ? { refused: explain(thrown) } : { lost: true });
        return final;
      });
      if (over || mine !== connection) return;
      timers.retry = setTimeout(connect, pause);
      pause = Math.min(2 * pause, RETRY_MS.longest);
    }

    void connect();
    document.addEventListener("visibilitychange", connect);
    return () => {
      document.removeEventListener("visibilitychange", connect);
      hangUp();
      clearTimeout(timers.draw);
    };
  }, [url]);

  return shown;
}
