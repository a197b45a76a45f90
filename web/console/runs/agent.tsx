/** One agent of any kind: its conversation, and beside it what has come of it. */
import type { VNode } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { Alert } from "../../ui/blocks";
import { Button, Field } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { count, duration, money } from "../../ui/text";
import { call, path } from "../api";
import { Dialog } from "../dialog";
import { useGet } from "../load";
import { Empty, Page, When } from "../page";
import { go, href } from "../router";
import { Composer } from "./composer";
import { compact, machineCost, PricesContext, tokenCost } from "./cost";
import { AgentTrace, type Steering } from "./entries";
import { useFeed } from "./follow";
import { kindName } from "./kinds";
import {
  Absent,
  agentStatus,
  BACK,
  Connection,
  Figures,
  Scroller,
  Status,
  useReloading,
} from "./pieces";
import { Results } from "./results";
import type { Agent, AgentEvent } from "./shapes";
import { Trace } from "./trace";

const NAME_MAX = 63;

type Asked = { what: "clear" | "delete" | "deploy" } | { what: "rewind" | "branch"; event: number };

function Spending({ agent, trace }: { agent: Agent; trace: Trace }): VNode {
  const prices = useContext(PricesContext);
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = trace.began && setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, [trace.began]);

  const uses = [...trace.tokens];
  const sum = (key: "input_tokens" | "output_tokens") => uses.reduce((n, [, u]) => n + u[key], 0);
  const cpu_ms = agent.totals.cpu_ms + trace.lent.cpu_ms;
  const memory_mb_s = agent.totals.memory_mb_s + trace.lent.memory_mb_s;
  const costs = uses.map(([model, use]) => tokenCost(prices, model, use));
  const machine = prices ? machineCost(prices, { cpu_ms, memory_mb_s }) : 0;
  const cost = costs.reduce((n: number, more) => n + (more ?? 0), machine);
  const unpriced = costs.includes(undefined);
  const running = trace.began ? Math.max(0, Date.now() - trace.began) : 0;
  return (
    <Figures
      figures={[
        ["Steps", trace.steps.toLocaleString("en"), `in ${count(agent.turns, "turn")}`],
        ["Time", duration(trace.spentMs + running), `${duration(cpu_ms)} of CPU`],
        [
          "Tokens",
          compact(sum("input_tokens") + sum("output_tokens")),
          `${compact(sum("output_tokens"))} written`,
        ],
        [
          "Cost",
          cost ? (unpriced ? "over " : "") + money(cost, prices?.currency) : "–",
          unpriced ? "no price is set" : cost ? "an estimate" : "",
        ],
      ]}
    />
  );
}

interface QuestionProps {
  asked: Asked;
  agent: Agent;
  onDeployed: (url: string) => void;
  onClose: () => void;
}

function Question({ asked, agent, onDeployed, onClose }: QuestionProps): VNode {
  const [name, setName] = useState(asked.what === "deploy" ? (agent.name ?? "") : "");
  const url = path`/v1/agents/${agent.id}`;
  const naming = { label: "Name", value: name, onChange: setName, maxLength: NAME_MAX };
  const ask = (title: string, action: string, onSubmit: () => Promise<unknown>) => ({
    title,
    action,
    onSubmit,
    onClose,
  });
  switch (asked.what) {
    case "rewind": {
      const rewind = () => call("POST", `${url}/rewind`, { event: asked.event });
      return (
        <Dialog {...ask("Rewind to here?", "Rewind", rewind)}>
          <p>
            The conversation and the files go back to this point. What came later stays in the
            trace, and you can still branch from it.
          </p>
        </Dialog>
      );
    }
    case "branch": {
      const body = { event: asked.event, name: name || undefined };
      const branch = async () =>
        go(href("runs", "agents", (await call<Agent>("POST", `${url}/branch`, body)).id));
      return (
        <Dialog {...ask("Branch from here", "Branch", branch)}>
          <p>A new run starts with the conversation and the files of this point. This one stays.</p>
          <Field {...naming} literal required={false} hint="Optional." />
        </Dialog>
      );
    }
    case "deploy": {
      const route = path`/v1/builds/${agent.id}/deploy`;
      const deploy = async () =>
        onDeployed((await call<{ url: string }>("POST", route, { name })).url);
      return (
        <Dialog {...ask("Deploy this app", "Deploy", deploy)}>
          <p>
            The files that were found healthy get an address of their own, open to all who reach it.
          </p>
          <Field
            {...naming}
            literal
            hint="It begins the address. A deploy of that name is replaced."
          />
        </Dialog>
      );
    }
    case "clear":
      return (
        <Dialog {...ask("Clear this run?", "Clear", () => call("POST", `${url}/clear`, {}))} danger>
          <p>
            Its trace, its children and its own sandbox are deleted for good. Its settings stay.
          </p>
        </Dialog>
      );
    case "delete": {
      const remove = () => call("DELETE", url).then(() => go(BACK.href));
      return (
        <Dialog {...ask("Delete this run?", "Delete", remove)} danger>
          <p>It stops, and its trace, its children and its own sandbox are deleted for good.</p>
        </Dialog>
      );
    }
  }
}

function About({ agent }: { agent: Agent }): VNode {
  const { model, program, repo, ref } = agent.spec ?? {};
  const facts = [kindName(agent.kind), program, model, repo && (ref ? `${repo} at ${ref}` : repo)];
  return (
    <p class="about">
      {facts.filter(Boolean).map((fact) => (
        <span key={fact}>{fact}</span>
      ))}
      <When time={agent.created_at} />
      {agent.sandbox && <a href={href("sandboxes", agent.sandbox)}>Its sandbox</a>}
      {agent.parent && <a href={href("runs", "agents", agent.parent)}>Its parent</a>}
    </p>
  );
}

function Run({ agent, reload }: { agent: Agent; reload: () => Promise<void> }): VNode {
  const url = path`/v1/agents/${agent.id}`;
  const [trace] = useState(() => new Trace());
  const feed = useFeed<AgentEvent>(`${url}/events?follow=true`, (event) => trace.add(event));
  const [asked, setAsked] = useState<Asked>();
  const [deployed, setDeployed] = useState<string>();
  const stopping = useTask();
  useReloading(reload, trace.milestones);

  function answered(): void {
    if (asked?.what === "rewind") trace.refresh(); // its event comes before the files are back
    setAsked(undefined);
  }

  const idle = agent.state === "idle";
  const keepsFiles = agent.kind !== "delegate";
  const steering: Steering = {
    decide: (id, allow, reason) => call("POST", url + path`/approvals/${id}`, { allow, reason }),
    rewind: keepsFiles && idle ? (event) => setAsked({ what: "rewind", event }) : undefined,
    branch: keepsFiles ? (event) => setAsked({ what: "branch", event }) : undefined,
  };
  const { outcome, stale } = trace.conclusion() ?? {};
  const actions = (
    <>
      <Button kind="quiet" onPress={() => setAsked({ what: "clear" })}>
        Clear
      </Button>
      <Button kind="quiet" onPress={() => setAsked({ what: "delete" })}>
        Delete
      </Button>
      {!idle && (
        <Button
          icon="stop"
          disabled={stopping.busy}
          onPress={() => stopping.start(() => call("POST", `${url}/stop`, {}))}
        >
          Stop
        </Button>
      )}
      {idle && !stale && outcome?.result?.health === "healthy" && (
        <Button kind="primary" icon="external" onPress={() => setAsked({ what: "deploy" })}>
          Deploy
        </Button>
      )}
    </>
  );
  return (
    <Page
      title={agent.name ?? agent.title ?? kindName(agent.kind)}
      badge={<Status word={agentStatus(agent)} />}
      lead={<About agent={agent} />}
      back={BACK}
      actions={actions}
    >
      <Alert title="It was not stopped." text={stopping.error} />
      {deployed && (
        <p class="notice good" role="status">
          <strong>Deployed.</strong>
          <a href={deployed} target="_blank" rel="noreferrer">
            {deployed}
          </a>
        </p>
      )}
      <Connection feed={feed} />
      <div class="run">
        <div class="pane">
          <Spending agent={agent} trace={trace} />
          <Scroller>
            {trace.entries.length + trace.queued.size === 0 && feed.latest >= agent.events && (
              <Empty icon="chat" title="Nothing has been said">
                Send a message, and each step will appear here as it happens.
              </Empty>
            )}
            <AgentTrace trace={trace} steering={steering} />
          </Scroller>
          <Composer
            url={url}
            takesFiles={keepsFiles}
            placeholder={idle ? "Ask for a change" : "A message now waits for the next turn"}
          />
        </div>
        <Results agent={agent} trace={trace} />
      </div>
      {asked && (
        <Question asked={asked} agent={agent} onDeployed={setDeployed} onClose={answered} />
      )}
    </Page>
  );
}

export function AgentPage({ id }: { id: string }): VNode {
  const load = useGet<Agent>(path`/v1/agents/${id}`);
  return load.data ? <Run agent={load.data} reload={load.reload} /> : <Absent load={load} />;
}
