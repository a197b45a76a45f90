import { useState } from "preact/hooks";
import { explain } from "./http";

interface Task {
  busy: boolean;
  error: string | null;
  start: (work: () => Promise<void>) => Promise<void>;
  dismiss: () => void;
}

/** The state of a request that a person has asked for. */
export function useTask(): Task {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string | null>(null);
  async function start(work: () => Promise<void>): Promise<void> {
    setBusy(true);
    setError(null);
    await work().catch((thrown) => setError(explain(thrown)));
    setBusy(false);
  }
  return { busy, error, start, dismiss: () => setError(null) };
}
