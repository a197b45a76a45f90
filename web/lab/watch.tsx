import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Fold, type Message, Notice, Output, Panel } from "../ui/blocks";
import { Button, Segments } from "../ui/controls";
import { Testimony } from "../ui/testimony";
import { clock, count } from "../ui/text";
import type { Attempt, Evaluation, Result } from "./api";
import { Evidence } from "./evidence";
import type { Session } from "./session";
import { activity, conclusion, GLOSSARY } from "./wording";

export function Watch({ session }: { session: Session }): VNode {
  const { app, running } = session;
  const run = session.run?.app === app.id ? session.run : null;
  const live = run?.baseline && !run.ending ? { ...run, baseline: run.baseline } : null;
  const shown = live ?? app.result;
  const now = status(session);
  const news = useRef<HTMLDivElement>(null);

  function start(): void {
    void session.start();
    news.current?.scrollIntoView({ block: "nearest" });
  }

  const button = (
    <Button
      kind={running ? undefined : "primary"}
      icon={running ? "stop" : "play"}
      disabled={!running && !session.mayRun}
      onPress={() => (running ? session.stop() : start())}
    >
      {running ? "Stop" : app.settings.repair ? "Run and repair" : "Run the checks"}
    </Button>
  );
  return (
    <Panel id="watch" numeral={3} title="Watch" actions={button}>
      <div ref={news} role="status" class={running ? "working" : ""}>
        {now ? (
          <Notice {...now} />
        ) : (
          <p class="empty">
            <strong>Nothing has run yet.</strong> A run calls your code in a fresh Linux sandbox.
            What really happens there is shown here.
          </p>
        )}
      </div>
      {!live && app.result && app.result.module !== app.settings.module && (
        <p class="hint">You have changed the code since this result. Run it again to check it.</p>
      )}
      {!shown && <Legend />}
      {shown && (
        <Evaluations
          key={`${app.id} ${live ? "" : app.result?.finished_at} ${shown.attempts.length}`}
          baseline={shown.baseline}
          attempts={shown.attempts}
        />
      )}
      {run && run.log.length > 0 && (
        <Fold summary={<span class="caption">The server’s log</span>}>
          <Output label="The server’s log" text={run.log.join("\n")} />
        </Fold>
      )}
      {!live && app.result && <p class="hint">{receipt(app.result)}</p>}
    </Panel>
  );
}

function Legend(): VNode {
  return (
    <dl class="legend stack">
      {GLOSSARY.map(([term, meaning]) => (
        <div key={term}>
          <dt class="label">{term}</dt>
          <dd>{meaning}</dd>
        </div>
      ))}
    </dl>
  );
}

function status({ run, app, workspace }: Session): Message | null {
  if (run && !run.ending)
    return run.app === app.id ? activity(run) : { tone: "plain", title: "Another app is running…" };
  if (workspace.running) return { tone: "plain", title: "You have a run in another tab…" };
  // Such a run may have left no result to speak for it.
  const cutShort = run?.app === app.id && (!run.baseline || run.ending?.status === "error");
  const ending = cutShort ? run.ending : app.result;
  return ending && conclusion(ending, Boolean(app.result?.baseline.hidden?.total));
}

function receipt({ finished_at, elapsed_ms, attempts, model, tokens }: Result): string {
  return [
    `Ran at ${clock(finished_at)}`,
    elapsed_ms !== undefined && `${(elapsed_ms / 1000).toFixed(1)} s`,
    attempts.length > 0 && model,
    tokens && count(tokens, "token"),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** The baseline and each attempt, one at a time; at first the latest. */
function Evaluations({ baseline, attempts }: { baseline: Evaluation; attempts: Attempt[] }): VNode {
  const [chosen, choose] = useState(attempts.at(-1)?.number ?? 0);
  const attempt = attempts.find(({ number }) => number === chosen);
  const options = [
    { value: 0, text: "Baseline" },
    ...attempts.map(({ number }) => ({ value: number, text: `Attempt ${number}` })),
  ];
  return (
    <>
      {attempts.length > 0 && (
        <div class="row apart">
          <Segments label="Evaluation" options={options} value={chosen} onChange={choose} />
          {attempts.some(({ patch }) => patch) && <a href="#review">Review the patch</a>}
        </div>
      )}
      {attempt && <Testimony attempt={attempt} />}
      {attempt?.verdict !== "invalid" && (
        <Evidence
          key={chosen}
          evaluation={attempt ?? baseline}
          independent={Boolean(baseline.hidden?.total)}
        />
      )}
    </>
  );
}
