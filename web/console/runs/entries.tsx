/** An agent's trace, drawn. */
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { Alert, type Tone } from "../../ui/blocks";
import { Button, Field } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { count, duration, money } from "../../ui/text";
import { href } from "../router";
import { compact, PricesContext, tokenCost } from "./cost";
import { Attached, Picture } from "./files";
import { Markdown } from "./markdown";
import { Detail, ending, Latest, Mark, Printed } from "./pieces";
import { Checks, Errors, Phrase, Remarks } from "./report";
import type { Call, Usage } from "./shapes";
import type { Entry, EntryOf, Trace } from "./trace";

const ENTRIES_AT_ONCE = { own: 100, child: 15 };
const GIST_MAX = 300;
const REASON_MAX = 2000;

export interface Steering {
  decide: (call: string, allow: boolean, reason?: string) => Promise<void>;
  /** Absent where it cannot be done. */
  rewind?: (event: number) => void;
  branch?: (event: number) => void;
}

/** Children's entries have none. */
const SteeringContext = createContext<Steering | null>(null);

const RUNTIMES: Record<string, string> = {
  model: "A call to the model",
  builtin: "Done by the server itself, with no process started",
  linux: "Run in the Linux sandbox",
  mcp: "Done by an MCP server",
};

const STAGES: Record<string, string> = {
  fetch: "Fetch the repository",
  clone: "Clone the repository",
  prepare: "Prepare the workspace",
  diff: "Read the changes",
  changes: "Read the changes",
  verify: "Run the checks on a fresh clone",
  check: "Check the app in a fresh fork",
  starter: "Check the starter",
  watch: "Watch for visitors’ errors",
  preview: "Start the preview",
  push: "Push the branch",
  plan: "The plan is written",
  api: "The server’s side is written",
  pages: "The pages are written",
  run: "Run the program",
  collect: "Read the changes",
};

interface MetaProps {
  runtime: string;
  ms?: number;
  facts?: (string | false | undefined)[];
}

function Meta({ runtime, ms, facts = [] }: MetaProps): VNode {
  return (
    <span class="meta">
      {[...facts, ms !== undefined && duration(ms)].filter(Boolean).join(" · ")}
      {Object.hasOwn(RUNTIMES, runtime) && (
        <span class="runtime" title={RUNTIMES[runtime]}>
          {runtime}
        </span>
      )}
    </span>
  );
}

function useSpending(model: string | undefined, usage: Usage | null | undefined): string[] {
  const prices = useContext(PricesContext);
  if (!usage?.input_tokens) return [];
  const cost = tokenCost(prices, model ?? "", usage);
  const tokens = `${compact(usage.input_tokens + usage.output_tokens)} tokens`;
  return cost === undefined ? [tokens] : [tokens, money(cost, prices?.currency)];
}

/** `event` is the last that is kept. */
function GoBack({ entry, event }: { entry: Entry; event: number }): VNode | null {
  const { rewind, branch } = useContext(SteeringContext) ?? {};
  return branch ? (
    <span class="go-back">
      {rewind && !entry.undone && (
        <Button kind="quiet" icon="rewind" onPress={() => rewind(event)}>
          Rewind to here
        </Button>
      )}
      <Button kind="quiet" icon="fork" onPress={() => branch(event)}>
        Branch from here
      </Button>
    </span>
  ) : null;
}

function Message({ entry, queued }: { entry: EntryOf<"message">; queued?: boolean }): VNode {
  return (
    <div class="said">
      <span class="unseen">You:</span>
      <p>{entry.text}</p>
      {entry.attachments.length > 0 && (
        <ul class="bare row">
          {entry.attachments.map((file, i) => (
            <Attached key={i} {...file} />
          ))}
        </ul>
      )}
      {queued && <p class="hint">Waits for its turn</p>}
    </div>
  );
}

function Reply({ entry }: { entry: EntryOf<"reply"> }): VNode {
  const facts = useSpending(entry.model, entry.usage);
  return (
    <>
      {entry.text && <Markdown text={entry.text} />}
      {entry.model && (
        <p class="line">
          <span class="hint grow clipped">{entry.model}</span>
          <Meta runtime="model" ms={entry.ms} facts={facts} />
        </p>
      )}
    </>
  );
}

/** The argument that says most about a call. */
function gist({ tool, arguments: given }: Call): string {
  if (tool === "delegate") return [given?.name, given?.program].filter(Boolean).join(" · ");
  const { command, pattern, path, file_path, args, ...rest } = given ?? {};
  const best = command ?? pattern ?? path ?? file_path ?? args ?? Object.values(rest)[0] ?? "";
  const text = Array.isArray(best) ? best.join(" ") : best;
  return (typeof text === "string" ? text : JSON.stringify(text)).slice(0, GIST_MAX);
}

function Arguments({ arguments: given }: Call): VNode {
  return (
    <dl class="arguments">
      {Object.entries(given ?? {}).map(([name, value]) => (
        <div key={name}>
          <dt class="caption">{name}</dt>
          <dd>
            <Printed
              label={name}
              text={typeof value === "string" && value.trim() ? value : JSON.stringify(value)}
            />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Approval({ entry }: { entry: EntryOf<"call"> }): VNode {
  const steering = useContext(SteeringContext);
  const [reason, setReason] = useState("");
  const task = useTask();
  const decide = (allow: boolean) => () =>
    task.start(async () => steering?.decide(entry.call, allow, (!allow && reason) || undefined));
  return (
    <section class="approval stack tight" aria-label="Approval">
      <p role="status">
        <strong>
          The model asks to use <code>{entry.tool}</code>.
        </strong>{" "}
        Nothing is run until you answer.
      </p>
      <Arguments {...entry} />
      <Field
        label="If you deny it, tell the model why"
        value={reason}
        onChange={setReason}
        maxLength={REASON_MAX}
      />
      <Alert title="Your answer was not taken." text={task.error} />
      <div class="row">
        <Button kind="primary" disabled={task.busy} onPress={decide(true)}>
          Allow
        </Button>
        <Button disabled={task.busy} onPress={decide(false)}>
          Deny
        </Button>
      </div>
    </section>
  );
}

function Line({ tone, children }: { tone: Tone | "busy"; children: ComponentChildren }): VNode {
  return (
    <>
      {tone === "plain" ? <span class="mark dot" /> : <Mark tone={tone} />}
      {children}
    </>
  );
}

function ToolCall({ entry }: { entry: EntryOf<"call"> }): VNode {
  const { result, approval, child } = entry;
  if (entry.asking) return <Approval entry={entry} />;
  const facts = [
    approval && (approval.allow ? "allowed" : "denied"),
    result ? result.interrupted && "interrupted" : !entry.open && !child && "no result",
    !!result?.exit_code && `exit ${result.exit_code}`,
  ];
  const failed = result?.failed || result?.exit_code;
  const summary = (
    <Line tone={entry.open ? "busy" : failed ? "bad" : "plain"}>
      <strong>{entry.tool}</strong>
      <code class="grow clipped">{gist(entry)}</code>
      <Meta runtime={entry.runtime} ms={result?.ms} facts={facts} />
    </Line>
  );
  return (
    <>
      <Detail summary={summary}>
        {() => (
          <>
            <Arguments {...entry} />
            {result && (
              <p class="caption">
                Result{result.cpu_ms ? ` · ${duration(result.cpu_ms)} of CPU` : ""}
              </p>
            )}
            {result?.content.map((part, i) =>
              part.type === "image" ? (
                <Picture key={i} data={part.data} label="An image that the tool gave" />
              ) : (
                <Printed key={i} label="Result" text={part.text} />
              ),
            )}
            {result && <GoBack entry={entry} event={entry.through} />}
          </>
        )}
      </Detail>
      {child && (
        <div class="child">
          <a href={href("runs", "agents", child.agent)}>{child.name ?? child.agent}</a>
          <SteeringContext value={null}>
            <Entries trace={child.trace} step={ENTRIES_AT_ONCE.child} />
          </SteeringContext>
        </div>
      )}
    </>
  );
}

function Stage({ entry }: { entry: EntryOf<"stage"> }): VNode {
  const { stage, lines, error } = entry;
  const { baseline, results, errors, checked, setup_error } = entry.result ?? {};
  const checks = results ?? baseline;
  const failing = checks?.filter((check) => !check.passed).length ?? errors?.length;
  const problem = error || setup_error;
  const judged = stage === "verify" || stage === "check" || stage === "starter";
  const verdict = failing ? "bad" : checks?.length || checked?.length ? "good" : "plain";
  const tally = checks?.length
    ? `${checks.length - (failing ?? 0)} of ${checks.length} pass${baseline ? " at first" : ""}`
    : !!failing && count(failing, "error");
  const summary = (
    <Line tone={entry.open ? "busy" : problem ? "bad" : judged ? verdict : "plain"}>
      <span class={`grow ${judged ? "weighty" : "hint"}`}>
        {STAGES[stage] ?? stage}
        {entry.open && lines.length > 0 && `: ${lines.at(-1)}`}
      </span>
      <Meta runtime={entry.runtime} ms={entry.ms} facts={[tally]} />
    </Line>
  );
  if (!(problem || lines.length || checks?.length || errors?.length || checked?.length))
    return <p class="line">{summary}</p>;
  return (
    <Detail summary={summary}>
      {() => (
        <>
          <Printed label="Progress" text={[...lines, problem ?? ""].join("\n")} />
          <Checks checks={checks} />
          <Errors errors={errors} />
          <Remarks tone="plain" texts={checked} />
        </>
      )}
    </Detail>
  );
}

function Note({ entry: { tone, text, detail } }: { entry: EntryOf<"note"> }): VNode {
  const summary = (
    <Line tone={tone}>
      <span class="hint grow">{text}</span>
    </Line>
  );
  if (!detail) return <p class="line">{summary}</p>;
  return <Detail summary={summary}>{() => <Printed label={text} text={detail} />}</Detail>;
}

function End({ entry }: { entry: EntryOf<"end"> }): VNode {
  const { turn, status, error, result } = entry.outcome;
  const facts = useSpending(result?.model, result?.usage);
  const tone = status === "completed" ? "plain" : status === "failed" ? "bad" : "warn";
  return (
    <>
      <p class={`row apart ${tone}`}>
        <span class="caption">{[`Turn ${turn}: ${ending(status)}`, ...facts].join(" · ")}</span>
        <GoBack entry={entry} event={entry.through} />
      </p>
      {error && status !== "stopped" && (
        <div class="hint">
          <Phrase text={error} />
        </div>
      )}
    </>
  );
}

function drawn(entry: Entry): VNode {
  switch (entry.kind) {
    case "message":
      return <Message entry={entry} />;
    case "reply":
      return <Reply entry={entry} />;
    case "call":
      return <ToolCall entry={entry} />;
    case "stage":
      return <Stage entry={entry} />;
    case "note":
      return <Note entry={entry} />;
    case "end":
      return <End entry={entry} />;
  }
}

function Entries({ trace, step }: { trace: Trace; step: number }): VNode {
  const { entries } = trace;
  return (
    <Latest items={entries} step={step}>
      {(entry, i) => (
        <li
          key={entry.kind + entry.number}
          class={`is-${entry.kind} ${entry.undone ? "undone" : ""}`}
        >
          {entry.undone && !entries[i - 1]?.undone && <p class="caption">Undone by a rewind</p>}
          {drawn(entry)}
        </li>
      )}
    </Latest>
  );
}

export function AgentTrace({ trace, steering }: { trace: Trace; steering: Steering }): VNode {
  const thinking = trace.began !== undefined && !trace.entries.slice(-8).some((it) => it.open);
  return (
    <SteeringContext value={steering}>
      <Entries trace={trace} step={ENTRIES_AT_ONCE.own} />
      {thinking && (
        <p class="line">
          <Mark tone="busy" />
          <span class="hint">Working…</span>
        </p>
      )}
      {[...trace.queued].map(([turn, entry]) => (
        <Message key={turn} entry={entry} queued />
      ))}
    </SteeringContext>
  );
}
