/** Edits that are not saved yet. They outlast the editor, a reload and a new sign-in, and the
 * browser asks before it closes a tab that has some. */
import { useLayoutEffect, useState } from "preact/hooks";

const STORED = "bothy.drafts.1";
const STORE_DELAY_MS = 500;

export interface Draft {
  /** The file as it was when the edits began. Null if there was none. */
  base: string | null;
  text: string;
}

export interface Drafts {
  paths: string[];
  get: (path: string) => Draft | undefined;
  set: (path: string, draft: Draft | null) => void;
}

function recall(): Map<string, Draft> {
  try {
    return new Map(JSON.parse(sessionStorage.getItem(STORED) ?? "[]"));
  } catch {
    return new Map();
  }
}

const all = recall();
const listeners = new Set<() => void>();
let timer: number | undefined;

function store(): void {
  try {
    sessionStorage.removeItem(STORED); // if the new ones do not fit, old ones must not come back
    if (all.size) sessionStorage.setItem(STORED, JSON.stringify([...all]));
  } catch {
    // They are still in memory, and leaving still asks.
  }
}

addEventListener("pagehide", store);
addEventListener("beforeunload", (event) => all.size && event.preventDefault());

export function useDrafts(tenant: string, sandbox: string): Drafts {
  const [, setVersion] = useState(0);
  useLayoutEffect(() => {
    const changed = () => setVersion((version) => version + 1);
    listeners.add(changed);
    return () => void listeners.delete(changed);
  }, []);
  const prefix = `${tenant}/${sandbox}/`;
  return {
    paths: [...all.keys()].flatMap((key) =>
      key.startsWith(prefix) ? key.slice(prefix.length) : [],
    ),
    get: (path) => all.get(prefix + path),
    set(path, draft) {
      if (draft && draft.text !== draft.base) all.set(prefix + path, draft);
      else all.delete(prefix + path);
      clearTimeout(timer);
      timer = setTimeout(store, STORE_DELAY_MS);
      for (const changed of listeners) changed();
    },
  };
}
