import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Alert } from "../ui/blocks";
import { Button } from "../ui/controls";
import { explain, get } from "./api";

export interface Load<T> {
  /** The last good answer. It stays through a failure, and goes when the key changes. */
  data?: T;
  error?: string;
  reload: () => Promise<void>;
}

/** Runs `read` now, whenever `key` changes, and `everyMs` after each answer while the tab shows.
 * With a null key it does nothing. */
export function useLoad<T>(
  key: string | null,
  read: (signal: AbortSignal) => Promise<T>,
  everyMs?: number,
): Load<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: string }>({});
  const latest = useRef({ read, reload: async () => {} });
  latest.current.read = read;

  useEffect(() => {
    if (key === null) return;
    let current = new AbortController();
    let timer: number | undefined;
    const cancel = () => {
      current.abort();
      clearTimeout(timer);
    };
    const wait = () => {
      if (everyMs) timer = setTimeout(() => (document.hidden ? wait() : reload()), everyMs);
    };
    const reload = async () => {
      cancel();
      current = new AbortController();
      const { signal } = current;
      const next = await latest.current.read(signal).then(
        (data) => ({ data, error: undefined }),
        (thrown) => ({ error: explain(thrown) }),
      );
      if (signal.aborted) return;
      setState((old) => ({ ...(old.key === key && old), key, ...next }));
      wait();
    };
    latest.current.reload = reload;
    void reload();
    return () => {
      latest.current.reload = async () => {};
      cancel();
    };
  }, [key, everyMs]);

  return { ...(state.key === key && state), reload: () => latest.current.reload() };
}

/** The same for one GET. */
export function useGet<T>(url: string | null, everyMs?: number): Load<T> {
  return useLoad(url, (signal) => get<T>(url ?? "", signal), everyMs);
}

interface LoadedProps<T> {
  load: Load<T>;
  /** For "Could not load the keys." */
  what: string;
  children: (data: T) => ComponentChildren;
}

export function Loaded<T>({ load, what, children }: LoadedProps<T>): VNode {
  return (
    <>
      {load.error && (
        <div class="failed">
          <Alert title={`Could not load ${what}.`} text={load.error} />
          <Button onPress={load.reload}>Try again</Button>
        </div>
      )}
      {load.data !== undefined
        ? children(load.data)
        : !load.error && <p class="hint loading">Loading…</p>}
    </>
  );
}
