/** A participant's workspace as this tab knows it, and all that they can do to it. */
import { events, explain, Refusal, save } from "../ui/http";
import {
  type App,
  type Attempt,
  appPath,
  call,
  type Ending,
  type Evaluation,
  type Progress,
  type RunEvent,
  type Settings,
  type Workspace,
} from "./api";
import { Outbox } from "./outbox";

const POLL_MS = 10_000; // for what the host changes
const POLL_RUNNING_MS = 1000; // while another tab has a run

/** This tab's latest run. */
export interface Run {
  app: string;
  /** Its place in the queue, while it waits. */
  position: number | null;
  started: boolean;
  attempt: number;
  stopping: boolean;
  baseline: Evaluation | null;
  attempts: Attempt[];
  log: string[];
  ending: Ending | null;
}

export class Session {
  run: Run | null = null;
  /** The module that was last replaced whole, until the next edit. */
  replaced: { app: string; module: string } | null = null;
  readonly outbox: Outbox;
  private changes = 0;
  private poll = 0;
  private closed = false;

  constructor(
    public workspace: Workspace,
    private readonly render: () => void,
    private readonly onClosed: (expired: boolean) => void,
  ) {
    const { event, participant } = workspace;
    this.outbox = new Outbox(`bothy-lab-1 ${participant.number} ${event.name}`, () => this.saved());
    Object.assign(workspace, this.outbox.waiting.workspace);
    for (const app of workspace.apps)
      Object.assign(app.settings, this.outbox.waiting[appPath(app.id)]);
    this.schedulePoll();
  }

  get app(): App {
    const { apps, app } = this.workspace;
    return apps.find(({ id }) => id === app) ?? (apps[0] as App); // an event has at least one
  }

  get runningHere(): boolean {
    return this.run !== null && this.run.ending === null;
  }

  get running(): boolean {
    return this.runningHere || this.workspace.running;
  }

  get mayRun(): boolean {
    const { sandboxes, event, runs } = this.workspace;
    return sandboxes.ok && event.open && !event.paused && runs.left > 0 && !this.running;
  }

  choose(app: string): void {
    this.workspace.app = app;
    this.change("workspace", { app });
  }

  note(progress: Progress): void {
    this.workspace.guide = { ...this.workspace.guide, ...progress, version: 1 };
    this.change("workspace", { guide: this.workspace.guide });
  }

  edit(settings: Partial<Settings>): void {
    if (settings.module !== undefined) this.replaced = null;
    Object.assign(this.app.settings, settings);
    this.change(appPath(this.app.id), settings);
  }

  replaceModule(module: string): void {
    const before = { app: this.app.id, module: this.app.settings.module };
    this.edit({ module });
    this.replaced = before;
    this.render();
  }

  async start(): Promise<void> {
    if (!this.mayRun) return;
    const { id, settings } = this.app;
    const run: Run = {
      app: id,
      position: null,
      started: false,
      attempt: 0,
      stopping: false,
      baseline: null,
      attempts: [],
      log: [],
      ending: null,
    };
    this.run = run;
    this.changes++;
    this.render();
    try {
      await this.outbox.flush();
      if (run.stopping) run.ending = { status: "stopped", message: "it had not begun" };
      else await this.follow(run, await call("POST", `${appPath(id)}/run`, settings, true));
    } catch (error) {
      run.ending ??= { status: "error", message: explain(error) };
    }
    run.ending ??= { status: "error", message: "the connection was lost" };
    this.render();
    await this.refresh();
  }

  async stop(): Promise<void> {
    const run = this.runningHere ? this.run : null;
    if (run) run.stopping = true;
    this.render();
    await call("POST", "stop").catch(() => {
      if (run) run.stopping = false;
    });
    await this.refresh();
  }

  /** Returns the file's name. */
  async download(method: string, path: string): Promise<string> {
    await this.outbox.flush();
    return save(await call(method, path));
  }

  async leave(): Promise<void> {
    await this.outbox.flush();
    if (this.runningHere) await call("POST", "stop");
    await call("POST", "leave");
    this.close(false);
  }

  /** Takes what the host or another browser has changed, but never over a change made here. */
  async refresh(): Promise<void> {
    const changes = this.changes;
    try {
      const fresh: Workspace = await (await call("GET", "workspace")).json();
      const { event, participant, sandboxes, model, pass, runs, running } = fresh;
      Object.assign(this.workspace, { event, participant, sandboxes, model, pass });
      if (!this.runningHere) Object.assign(this.workspace, { runs, running });
      if (!this.runningHere && this.outbox.empty && changes === this.changes)
        this.workspace = fresh;
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) this.close(true);
    }
    this.schedulePoll();
    this.render();
  }

  private async follow(run: Run, response: Response): Promise<void> {
    for await (const event of events<RunEvent>(response)) {
      // A stop may have overtaken the request.
      if (run.stopping && !run.started && event.name !== "done") void this.stop();
      this.apply(run, event);
      this.changes++;
      this.render();
    }
  }

  private apply(run: Run, { name, data }: RunEvent): void {
    if (name === "queued") run.position = data.position;
    else if (name === "progress") run.log.push(data.message);
    else if (name === "baseline") run.baseline = data;
    else if (name === "attempt") run.attempt = data.number;
    else if (name === "judged") run.attempts.push(data);
    else if (name === "started") {
      run.started = true;
      this.workspace.runs = data.runs;
    } else if (name === "done") {
      run.ending = data;
      this.workspace.runs = data.runs;
      for (const app of this.workspace.apps) if (app.id === run.app) app.result = data.result;
    }
  }

  private change(path: string, change: object): void {
    this.changes++;
    this.outbox.add(path, change);
    this.render();
  }

  private saved(): void {
    this.changes++; // an answer that is on its way may be from before the save
    this.render();
  }

  private schedulePoll(): void {
    clearTimeout(this.poll);
    if (this.closed) return;
    this.poll = setTimeout(
      () => (document.hidden ? this.schedulePoll() : this.refresh()),
      this.workspace.running ? POLL_RUNNING_MS : POLL_MS,
    );
  }

  private close(expired: boolean): void {
    if (this.closed) return;
    this.closed = true;
    clearTimeout(this.poll);
    this.outbox.close();
    this.onClosed(expired);
  }
}
