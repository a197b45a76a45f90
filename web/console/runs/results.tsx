/** Beside an agent's trace: its report, its changes and its preview. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Notice } from "../../ui/blocks";
import { Button, Segments } from "../../ui/controls";
import { Icon } from "../../ui/icons";
import { count } from "../../ui/text";
import { get, path, send } from "../api";
import { Loaded, useLoad } from "../load";
import { Empty, PreviewFrame } from "../page";
import { href } from "../router";
import { Patch } from "./changes";
import { ending, Pane, Status, useReloading } from "./pieces";
import { AgentReport } from "./report";
import type { Agent, Changes, Outcome } from "./shapes";
import type { Trace } from "./trace";

type View = "report" | "changes" | "preview";

interface ResultsProps {
  agent: Agent;
  trace: Trace;
}

const AWAITED: Record<string, string> = {
  improve: "When the model is done, bothy applies its patch to a fresh clone and runs the checks.",
  build: "When the model is done, bothy runs the app in a fresh fork and looks for errors.",
};

/** Those that the report is about; or, with no `outcome`, the files as they are. */
function AgentChanges({ agent, trace, outcome }: ResultsProps & { outcome?: Outcome }): VNode {
  const kept = outcome?.result?.diff === undefined ? undefined : outcome;
  const url = path`/v1/agents/${agent.id}/diff` + (kept ? `?turn=${kept.turn}` : "");
  const begun = kept || (agent.sandbox && trace.edits > 0 && trace.entries.length > 0);
  const load = useLoad(begun && !kept ? url : null, (signal) => get<Changes>(url, signal));
  useReloading(load.reload, trace.edits);
  const download = {
    name: `${agent.name ?? agent.id}.patch`,
    fetch: () => send("GET", url, undefined, { headers: { Accept: "text/x-diff" } }),
  };
  const show = ({ diff, diff_truncated }: Changes) =>
    diff || diff_truncated ? (
      <Patch patch={diff ?? ""} truncated={diff_truncated} download={download} />
    ) : (
      <Empty title="No changes">They are read from the files, not from what the model says.</Empty>
    );
  if (kept || !begun) return show(kept?.result ?? {});
  return (
    <Loaded load={load} what="the changes">
      {show}
    </Loaded>
  );
}

/** Their changes are in their own workspaces, and not in this agent's. */
function Children({ trace }: { trace: Trace }): VNode | null {
  return trace.children.size ? (
    <section class="stack tight" aria-label="Delegated work">
      <h2 class="caption">Delegated work</h2>
      <ul class="bare evidence">
        {[...trace.children.values()].map((child) => {
          const outcome = child.trace.conclusion()?.outcome;
          const changes = outcome?.result?.changes;
          return (
            <li key={child.agent} class="row delegated">
              <a class="grow" href={href("runs", "agents", child.agent)}>
                {child.name ?? child.agent}
              </a>
              {changes && <span class="hint">{count(changes.length, "file")} changed</span>}
              <Status word={outcome ? ending(outcome.status) : "working"} />
            </li>
          );
        })}
      </ul>
    </section>
  ) : null;
}

function Preview({ url, version }: { url: string; version: number }): VNode {
  const [reloads, setReloads] = useState(0);
  return (
    <div class="frame browser">
      <div class="row">
        <code class="grow clipped">{url}</code>
        <Button kind="quiet" onPress={() => setReloads(reloads + 1)}>
          Reload
        </Button>
        <a class="button quiet" href={url} target="_blank" rel="noreferrer">
          <Icon name="external" />
          Open
        </a>
      </div>
      <PreviewFrame key={`${version} ${reloads}`} url={url} title="The app’s preview" />
    </div>
  );
}

export function Results({ agent, trace }: ResultsProps): VNode {
  const [chosen, setChosen] = useState<View>();
  const { outcome, stale } = trace.conclusion() ?? {};
  // A chat has a preview if its model has exposed a port.
  const ports = path`/v1/sandbox/${agent.sandbox ?? ""}/ports`;
  const exposed = useLoad(
    agent.sandbox && trace.exposures ? `${ports} ${trace.exposures}` : null,
    (signal) => get<{ ports: { url: string }[] }>(ports, signal),
  );
  const previewUrl = trace.previewUrl ?? exposed.data?.ports.at(-1)?.url;
  const healthy = outcome?.result?.health === "healthy";
  const usual = agent.kind === "build" && (healthy || !outcome) ? "preview" : "report";
  const wanted = chosen ?? usual;
  const view = wanted === "preview" && !previewUrl ? "report" : wanted;
  const changed = !stale && outcome?.result?.changes?.length;
  const options: { value: View; text: string }[] = [
    { value: "report", text: "Report" },
    { value: "changes", text: changed ? `Changes (${changed})` : "Changes" },
    ...(previewUrl ? [{ value: "preview", text: "Preview" } as const] : []),
  ];
  return (
    <Pane top={<Segments label="Show" options={options} value={view} onChange={setChosen} />}>
      {view === "report" && stale && (
        <Notice
          tone="warn"
          title={`This report is of turn ${outcome?.turn}.`}
          text="It says nothing of what has been done since."
        />
      )}
      {view === "report" &&
        (outcome ? (
          <AgentReport outcome={outcome} kind={agent.kind} />
        ) : (
          <Empty icon="flask" title="No report yet">
            {AWAITED[agent.kind] ?? "There is one at the end of each turn."}
          </Empty>
        ))}
      {view === "report" && <Children trace={trace} />}
      {view === "changes" && (
        <AgentChanges agent={agent} trace={trace} outcome={stale ? undefined : outcome} />
      )}
      {view === "preview" && previewUrl && <Preview url={previewUrl} version={trace.served} />}
    </Pane>
  );
}
