/** One repair: each attempt as the judge found it, and the patch that it accepted. */
import type { VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { Alert, Meter } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { Differing } from "../../ui/diff";
import { useTask } from "../../ui/task";
import { Testimony } from "../../ui/testimony";
import { duration, money } from "../../ui/text";
import { call, path } from "../api";
import { Dialog } from "../dialog";
import { useGet } from "../load";
import { Empty, Page, When } from "../page";
import { go } from "../router";
import { Patch } from "./changes";
import { compact, PricesContext, tokenCost } from "./cost";
import { useFeed } from "./follow";
import {
  Absent,
  BACK,
  Connection,
  Detail,
  Figures,
  Latest,
  Mark,
  Pane,
  Printed,
  repairStatus,
  Scroller,
  Status,
  useReloading,
} from "./pieces";
import { type Finding, Verdict } from "./report";
import type { Evaluation, Repair, RepairEvent, RepairReport, Score } from "./shapes";

const EVENTS_AT_ONCE = 100;
const FAILURES_MAX = 20;

function Scores(scores: Pick<Evaluation, "public" | "hidden">): VNode {
  const tally = (label: string, score: Score | null) => (
    <div>
      <dt class="caption">{label}</dt>
      <dd>
        {score?.total ? `${score.passed} of ${score.total} pass` : "None was run"}
        {score?.total ? <Meter value={score.passed} total={score.total} /> : null}
      </dd>
    </div>
  );
  return (
    <dl class="tallies">
      {tally("Public checks", scores.public)}
      {tally("Hidden checks", scores.hidden)}
    </dl>
  );
}

function Failures({ failures, output }: Evaluation): VNode {
  return (
    <>
      {failures.length > 0 && (
        <ul class="bare evidence" aria-label="Checks that fail">
          {failures.slice(0, FAILURES_MAX).map(({ call, expected, actual }, i) => (
            <li key={i}>
              <Detail
                open={i === 0}
                summary={
                  <>
                    <Mark tone="bad" />
                    <code class="grow clipped">{call}</code>
                  </>
                }
              >
                {() => (
                  <dl class="mismatch">
                    <dt class="hint">Expected</dt>
                    <dd class="good">
                      <Differing text={expected} other={actual} />
                    </dd>
                    <dt class="hint">Actual</dt>
                    <dd class="bad">
                      <Differing text={actual} other={expected} />
                    </dd>
                  </dl>
                )}
              </Detail>
            </li>
          ))}
        </ul>
      )}
      {failures.length > FAILURES_MAX && (
        <p class="hint">And {failures.length - FAILURES_MAX} more.</p>
      )}
      <Printed label="Printed output" text={output} />
    </>
  );
}

/** Lines of progress that differ only in their numbers replace one another. */
function counter(event: RepairEvent | undefined): string | undefined {
  return event?.type === "progress" ? event.data.message.replace(/\d+/g, "") : undefined;
}

function drawn({ number, type, data }: RepairEvent): VNode | null {
  switch (type) {
    case "progress":
    case "interrupted":
    case "truncated":
      return (
        <li key={number} class="line">
          <span class="mark dot" />
          <span class="hint">
            {"message" in data ? data.message : "Later events were not kept."}
          </span>
        </li>
      );
    case "baseline":
      return (
        <li key={number} class="attempt stack tight">
          <h2>The code as it came</h2>
          <Scores {...data} />
          <Failures {...data} />
        </li>
      );
    case "judged":
      return (
        <li key={number} class="attempt stack tight">
          <h2>
            Attempt {data.number}
            {data.candidate > 1 && `, candidate ${data.candidate}`}
          </h2>
          <Testimony attempt={data} />
          {data.patch && data.verdict !== "accepted" && <Patch patch={data.patch} />}
          {data.verdict !== "invalid" && <Scores {...data} />}
          <Failures {...data} />
        </li>
      );
    default:
      return null;
  }
}

function findingOf({ status, message, verified, hidden }: RepairReport): Finding {
  if (status === "repaired" && verified)
    return {
      tone: "good",
      title: "Repaired",
      text: "The patch passes checks that the proposer never saw",
    };
  if (status === "repaired")
    return {
      tone: "warn",
      title: "Repaired, by the public checks alone",
      text: "There are no hidden checks, so nothing confirms the patch independently",
    };
  if (status === "passing")
    return { tone: hidden?.total ? "good" : "warn", title: "Nothing to repair", text: message };
  return {
    tone: "bad",
    title: status === "error" ? "It did not finish" : "Not repaired",
    text: message,
  };
}

function Report({ id, report }: { id: string; report: RepairReport }): VNode {
  const { patch, attempts } = report;
  const last = attempts.find(({ verdict }) => verdict === "accepted") ?? attempts.at(-1);
  return (
    <>
      <Verdict
        speaker="the proposer"
        claim={last?.summary}
        finding={findingOf(report)}
        unchecked={report.judge?.caveats}
      >
        <Scores {...report} />
      </Verdict>
      {patch && (
        <Patch
          patch={patch}
          download={{ name: `${id}.patch`, fetch: async () => new Response(patch) }}
        />
      )}
    </>
  );
}

function Run({ repair, reload }: { repair: Repair; reload: () => Promise<void> }): VNode {
  const url = path`/v1/repairs/${repair.id}`;
  const [events] = useState<RepairEvent[]>([]);
  const feed = useFeed<RepairEvent>(`${url}/events`, (event) => {
    if (counter(event) && counter(event) === counter(events.at(-1))) events.pop();
    events.push(event);
  });
  const prices = useContext(PricesContext);
  const [deleting, setDeleting] = useState(false);
  const stopping = useTask();
  const last = events.at(-1);
  const report = last?.type === "report" ? last.data : undefined;
  useReloading(reload, report || last?.type === "interrupted" ? 1 : 0);

  const { input = 0, output = 0 } = report?.tokens ?? {};
  const cost = tokenCost(prices, repair.model ?? "", {
    input_tokens: input,
    output_tokens: output,
  });
  const actions = (
    <>
      <Button kind="quiet" onPress={() => setDeleting(true)}>
        Delete
      </Button>
      {repair.state === "running" && (
        <Button
          icon="stop"
          disabled={stopping.busy}
          onPress={() => stopping.start(() => call("POST", `${url}/stop`, {}))}
        >
          Stop
        </Button>
      )}
    </>
  );
  const about = (
    <p class="about">
      <span>{repair.model}</span>
      <code>{repair.id}</code>
      <When time={repair.created_at} />
    </p>
  );
  return (
    <Page
      title="Repair"
      badge={<Status word={repairStatus(repair)} />}
      lead={about}
      back={BACK}
      actions={actions}
    >
      <Alert title="It was not stopped." text={stopping.error} />
      <Connection feed={feed} />
      <div class="run">
        <div class="pane">
          <Figures
            figures={[
              ["Patches", String(events.filter(({ type }) => type === "judged").length)],
              ["Time", report?.elapsed_ms === undefined ? "–" : duration(report.elapsed_ms)],
              ["Tokens", report ? compact(input + output) : "–"],
              ["Cost", report && cost !== undefined ? money(cost, prices?.currency) : "–"],
            ]}
          />
          <Scroller>
            <Latest items={events} step={EVENTS_AT_ONCE}>
              {drawn}
            </Latest>
          </Scroller>
        </div>
        <Pane>
          {report ? (
            <Report id={repair.id} report={report} />
          ) : repair.state === "interrupted" ? (
            <Empty icon="alert" title="It was interrupted">
              The server stopped during this repair, which is not resumed. Start it again.
            </Empty>
          ) : (
            <Empty icon="flask" title="No report yet">
              The judge runs each patch in a fresh sandbox, and takes nobody’s word.
            </Empty>
          )}
        </Pane>
      </div>
      {deleting && (
        <Dialog
          title="Delete this repair?"
          action="Delete"
          danger
          onSubmit={() => call("DELETE", url).then(() => go(BACK.href))}
          onClose={() => setDeleting(false)}
        >
          <p>It stops, and its record and its patch are deleted for good.</p>
        </Dialog>
      )}
    </Page>
  );
}

export function RepairPage({ id }: { id: string }): VNode {
  const load = useGet<Repair>(path`/v1/repairs/${id}`);
  return load.data ? <Run repair={load.data} reload={load.reload} /> : <Absent load={load} />;
}
