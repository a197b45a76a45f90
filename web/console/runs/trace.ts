/** An agent's events, folded into what a person reads: a call with its result is one entry, and so
 * are the pieces of a reply. Old entries are changed in place, so a long trace costs no more for
 * each event than a short one. */
import type {
  AgentEvent,
  Attachment,
  Call,
  ChildName,
  Outcome,
  Result,
  ToolResult,
  Usage,
} from "./shapes";

interface Place {
  /** Its first event, and its last so far. */
  number: number;
  through: number;
  time: number;
  runtime: string;
  /** A rewind has taken it out of the conversation. */
  undone?: boolean;
  /** It is still going on. */
  open?: boolean;
}

export interface Child extends ChildName {
  trace: Trace;
}

interface Bodies {
  message: { text: string; attachments: Attachment[] };
  reply: { text: string; model?: string; usage?: Usage; ms?: number };
  call: Call & {
    asking?: boolean;
    approval?: { allow: boolean; reason?: string | null };
    result?: ToolResult;
    child?: Child;
  };
  stage: { stage: string; lines: string[]; result?: Result | null; error?: string; ms?: number };
  note: { tone: "plain" | "warn" | "bad"; text: string; detail?: string };
  end: { outcome: Outcome };
}

export type EntryOf<Kind extends keyof Bodies> = Place & { kind: Kind } & Bodies[Kind];
export type Entry = { [Kind in keyof Bodies]: EntryOf<Kind> }[keyof Bodies];

const STDERR = "The program wrote to stderr";

export class Trace {
  entries: Entry[] = [];
  /** Messages that wait for their turn, by its number. */
  readonly queued = new Map<number, EntryOf<"message">>();
  /** Tokens by model, with its children's. */
  readonly tokens = new Map<string, Required<Usage>>();
  /** What its children's sandboxes used. */
  lent = { cpu_ms: 0, memory_mb_s: 0 };
  steps = 0;
  /** The time of the turns that have ended, and when the present one began. */
  spentMs = 0;
  began?: number;
  /** These count the events after which its description, its files, its sandbox's ports or what
   * its preview serves may differ. */
  milestones = 0;
  edits = 0;
  exposures = 0;
  served = 0;
  previewUrl?: string;

  /** The latest trace of each child. */
  readonly children = new Map<string, Child>();

  private readonly calls = new Map<string, EntryOf<"call">>();
  private stage?: EntryOf<"stage">;
  private reply?: EntryOf<"reply">;
  private promisedUrl?: string;
  private hasPages = false;
  private lastMessage = "";

  constructor(private readonly parent?: Trace) {}

  /** The latest outcome that stands, and whether anything has been done or undone since. */
  conclusion(): { outcome: Outcome; stale: boolean } | undefined {
    let stale = false;
    for (let i = this.entries.length - 1; i >= 0; i--) {
      const entry = this.entries[i];
      if (!entry || entry.undone) continue;
      if (entry.kind === "end") return { outcome: entry.outcome, stale };
      stale ||= entry.kind !== "note";
    }
    return undefined;
  }

  /** Has the changes and the preview read again. */
  refresh(): void {
    this.edits++;
    this.served++;
  }

  add(event: AgentEvent): void {
    const { number, type, data } = event;
    const place = { number, through: number, time: data.time, runtime: data.runtime };
    const note = (tone: Bodies["note"]["tone"], text: string, detail?: string) =>
      this.push({ ...place, kind: "note", tone, text, detail });
    if (/^(turn_|approval|stage$|rewound|cleared)/.test(type)) this.milestones++;
    if (/^(turn_ended|checkpoint|rewound|cleared)$/.test(type)) this.edits++;
    if (type === "tool_result" && data.tool === "preview") this.exposures++;
    if (/^(turn_ended|rewound)$/.test(type) || (type === "stage" && data.stage === "check"))
      this.served++;

    switch (type) {
      case "message": {
        const { text, attachments = [] } = data;
        this.queued.set(data.turn, { ...place, kind: "message", text, attachments });
        break;
      }
      case "turn_started":
        this.admit(data.turn, number);
        this.began = data.time;
        break;
      case "turn_ended":
        this.admit(data.turn, number); // one that was stopped as it waited
        this.end(data);
        this.push({ ...place, kind: "end", outcome: data });
        break;
      case "stage_started":
        if (this.stage?.stage !== data.stage)
          this.stage = this.push({ ...place, kind: "stage", ...data, lines: [], open: true });
        break;
      case "stage":
        this.stage ??= this.push({ ...place, kind: "stage", ...data, lines: [] });
        Object.assign(this.stage, data, { through: number, open: false });
        // A build's address is known from the start, but is worth showing once there are pages.
        this.promisedUrl = data.result?.preview_url ?? this.promisedUrl;
        this.hasPages ||= data.stage === "pages";
        if (this.hasPages && data.stage === "check") this.previewUrl = this.promisedUrl;
        this.stage = undefined;
        break;
      case "progress":
        if (this.stage) this.stage.lines.push(data.message);
        else note("plain", data.message);
        break;
      case "text":
        if (this.reply !== this.entries.at(-1)) this.hush();
        this.reply ??= this.push({ ...place, kind: "reply", text: "", open: true });
        this.reply.text += data.text;
        break;
      case "reply": {
        const { model, usage, ms } = data;
        this.reply ??= this.push({ ...place, kind: "reply", text: "" });
        Object.assign(this.reply, { text: data.message.text ?? "", model, usage, ms });
        this.reply.through = number;
        this.hush();
        this.charge(model, usage);
        this.steps++;
        break;
      }
      case "retrying":
        // The reply begins again. A delegate's words are whole, and stay.
        if (this.reply && !("program" in data)) this.reply.text = "";
        this.hush();
        note("warn", `Trying again: ${data.why}`);
        break;
      case "approval_asked":
        this.call(place, data).asking = true;
        break;
      case "approval":
        Object.assign(this.calls.get(data.call) ?? {}, { asking: false, approval: data });
        break;
      case "tool_started":
        this.call(place, data).runtime = data.runtime;
        break;
      case "tool_result":
        Object.assign(this.call(place, { arguments: null, ...data }), {
          result: data,
          through: number,
          open: false,
          asking: false,
        });
        this.calls.delete(data.call);
        break;
      case "child":
        this.childOf(place, data).add(data.event);
        break;
      case "prompt":
        // Otherwise it is a kind's own word to the model, such as the checks that fail.
        if (data.text !== this.lastMessage) note("plain", "bothy told the model", data.text);
        break;
      case "stderr": {
        const last = this.entries.at(-1);
        if (last?.kind === "note" && last.text === STDERR) last.detail += data.text;
        else note("plain", STDERR, data.text);
        break;
      }
      case "compacted":
        note("plain", "The conversation was compacted", data.summary);
        break;
      case "checkpoint_failed":
        note("warn", `No checkpoint was made: ${data.error}`);
        break;
      case "recovered":
        note("warn", "Its node was lost, and its files are as they were last saved", data.text);
        break;
      case "warning":
        note("warn", data.why);
        break;
      case "program_error":
        note("bad", data.why);
        break;
      case "halted":
        note("bad", `The model was halted: ${data.error}`);
        break;
      case "rewound":
        for (const entry of this.entries) entry.undone ||= entry.number > data.to;
        note("plain", "The conversation and the files were put back");
        break;
      case "cleared":
        this.clear();
        break;
    }
  }

  private push<Made extends Entry>(entry: Made): Made {
    this.entries.push(entry);
    return entry;
  }

  /** A message joins the conversation when its turn begins. */
  private admit(turn: number, number: number): void {
    const message = this.queued.get(turn);
    if (!message) return;
    this.queued.delete(turn);
    this.lastMessage = message.text;
    this.push({ ...message, number, through: number });
  }

  private hush(): void {
    if (this.reply) this.reply.open = false;
    this.reply = undefined;
  }

  private end({ time, result, totals }: Outcome & { time: number }): void {
    for (const entry of [...this.calls.values(), this.stage])
      if (entry) Object.assign(entry, { open: false, asking: false });
    this.calls.clear();
    this.stage = undefined;
    this.hush();
    this.spentMs += time - (this.began ?? time);
    this.began = undefined;
    if (result?.health !== "unknown") this.previewUrl = result?.preview_url ?? this.previewUrl;
    if (result?.usage) {
      this.charge(result.model ?? "", result.usage); // a delegate's, which has no replies
      this.steps += totals.steps;
    }
    if (this.parent) {
      this.parent.lent.cpu_ms += totals.cpu_ms;
      this.parent.lent.memory_mb_s += totals.memory_mb_s;
    }
  }

  private charge(model: string, usage: Usage): void {
    if (!usage.input_tokens && !usage.output_tokens) return;
    const sum = this.tokens.get(model);
    this.tokens.set(model, {
      input_tokens: (sum?.input_tokens ?? 0) + usage.input_tokens,
      cached_tokens: (sum?.cached_tokens ?? 0) + (usage.cached_tokens ?? 0),
      output_tokens: (sum?.output_tokens ?? 0) + usage.output_tokens,
    });
    this.parent?.charge(model, usage);
  }

  private call(place: Place, { call, tool, arguments: given }: Call): EntryOf<"call"> {
    this.hush();
    const entry =
      this.calls.get(call) ??
      this.push({ ...place, kind: "call", call, tool, arguments: given, open: true });
    this.calls.set(call, entry);
    return entry;
  }

  /** A child's events go under the call that set it to work. One that was sent a message in some
   * other way gets an entry of its own. */
  private childOf(place: Place, data: ChildName & { event: AgentEvent }): Trace {
    const { agent, name, event } = data;
    const open = [...this.calls.values()];
    const entry =
      open.find(({ child }) => child?.agent === agent) ??
      open.find((it) => it.tool === "delegate" && name?.endsWith(`.${it.arguments?.name}`)) ??
      this.call(place, { call: agent, tool: "delegate", arguments: { name } });
    entry.child ??= { agent, name, trace: new Trace(this) };
    this.children.set(agent, entry.child);
    if (entry.call === agent && (event.type === "turn_ended" || event.type === "cleared")) {
      entry.open = false;
      this.calls.delete(agent);
    }
    return entry.child.trace;
  }

  private clear(): void {
    this.entries = [];
    for (const map of [this.queued, this.tokens, this.children, this.calls]) map.clear();
    this.lent = { cpu_ms: 0, memory_mb_s: 0 };
    this.steps = this.spentMs = 0;
    this.hasPages = false;
    this.began = this.stage = this.reply = this.previewUrl = undefined;
  }
}
