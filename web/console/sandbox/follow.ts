import { useEffect, useRef, useState } from "preact/hooks";

const RETRY_MIN_MS = 250;
const RETRY_MAX_MS = 4000;

export function retryDelay(failures: number): number {
  return Math.min(RETRY_MIN_MS * 2 ** failures, RETRY_MAX_MS);
}

/** Keeps a stream open until `follow` gives true. It lets go while the tab is hidden: a browser has
 * six connections for all its tabs, and an open call keeps a sandbox awake. */
export function useFollow(follow: (signal: AbortSignal) => Promise<boolean>): void {
  const [hidden, setHidden] = useState(document.hidden);
  const latest = useRef(follow);
  latest.current = follow;

  useEffect(() => {
    const note = () => setHidden(document.hidden);
    document.addEventListener("visibilitychange", note);
    return () => document.removeEventListener("visibilitychange", note);
  }, []);

  useEffect(() => {
    if (hidden) return;
    const stop = new AbortController();
    let timer: number | undefined;
    const attempt = async (failures: number) => {
      const done = await latest.current(stop.signal).catch(() => false);
      if (!done && !stop.signal.aborted)
        timer = setTimeout(attempt, retryDelay(failures), failures + 1);
    };
    void attempt(0);
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [hidden]);
}
