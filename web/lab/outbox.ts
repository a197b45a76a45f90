import { explain, Refusal } from "../ui/http";
import { call } from "./api";

const PAUSE_MS = 400;
const RETRY_MS = 3000;

/** Changes that the server has yet to confirm, as a PATCH for each path. They are also kept in the
 * tab's storage, so a reload or a lost connection costs no keystroke. */
export class Outbox {
  waiting: Record<string, object> = {};
  /** Why the last try failed. */
  error: string | null = null;
  private timer = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    private readonly key: string,
    private readonly onSettled: () => void,
  ) {
    try {
      this.waiting = JSON.parse(sessionStorage.getItem(key) ?? "{}");
    } catch {
      // Storage is off, and the server's copy is the only one.
    }
    if (!this.empty) this.sendIn(0);
  }

  get empty(): boolean {
    return Object.keys(this.waiting).length === 0;
  }

  add(path: string, change: object): void {
    this.waiting[path] = { ...this.waiting[path], ...change };
    this.remember();
    this.sendIn(PAUSE_MS);
  }

  /** Rejects unless all that is waiting has been saved. One flush at a time keeps their order. */
  flush(): Promise<void> {
    clearTimeout(this.timer);
    const sent = this.turn.then(() => this.send());
    this.turn = sent.catch(() => {});
    return sent;
  }

  /** Sends no more: the next cookie may be somebody else's. */
  close(): void {
    clearTimeout(this.timer);
    this.waiting = {};
  }

  /** A change that is refused, as too big perhaps, does not hold back the others. */
  private async send(): Promise<void> {
    const failures: unknown[] = [];
    for (const [path, change] of Object.entries(this.waiting)) {
      if (!(path in this.waiting)) continue; // closed meanwhile
      try {
        await call("PATCH", path, change);
        if (this.waiting[path] !== change) continue;
        delete this.waiting[path];
        this.remember();
      } catch (error) {
        failures.push(error);
        if (!(error instanceof Refusal) || error.status >= 500) this.sendIn(RETRY_MS);
      }
    }
    this.error = failures.length > 0 ? explain(failures[0]) : null;
    this.onSettled();
    if (failures.length > 0) throw failures[0];
  }

  private sendIn(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush().catch(() => {}), ms);
  }

  private remember(): void {
    try {
      if (this.empty) sessionStorage.removeItem(this.key);
      else sessionStorage.setItem(this.key, JSON.stringify(this.waiting));
    } catch {
      // As above.
    }
  }
}
