import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Pill } from "../../ui/blocks";
import { Button, Field } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { duration } from "../../ui/text";
import { path } from "../api";
import { Loaded, useLoad } from "../load";
import { Empty, When } from "../page";
import { go } from "../router";
import type { Box, TabProps } from "./box";
import { LiveLog } from "./log";

const POLL_MS = 2000;

interface Process {
  id: string;
  pid: number;
  kind: string;
  command: string;
  status: "running" | "completed" | "failed" | "killed";
  started_at: string;
  ended_at: string | null;
  exit_code: number | null;
  reason?: string;
  signal?: string;
}

const TONES = { running: "good", completed: "plain", failed: "bad", killed: "warn" } as const;

function outcome({ started_at, ended_at, exit_code, reason, signal }: Process): string {
  if (!ended_at) return "Following its output";
  const why = signal ?? reason;
  const lasted = duration(Date.parse(ended_at) - Date.parse(started_at));
  return `Ended after ${lasted} with status ${exit_code}${why ? ` (${why})` : ""}`;
}

interface ChosenProps {
  box: Box;
  process: Process;
  onChange: () => Promise<void>;
}

function Chosen({ box, process, onChange }: ChosenProps): VNode {
  const task = useTask();
  const act = (method: string, route: string, body?: object) =>
    task.start(async () => {
      await box.inside(method, path`/processes/${process.id}` + route, body);
      await onChange();
    });
  return (
    <section class="box-pane" aria-label="The chosen process">
      <header class="row apart">
        <h2 title={process.command}>{process.command}</h2>
        {process.status === "running" && (
          <div class="row box-tools">
            <Button kind="quiet" onPress={() => act("POST", "/signal", { signal: "SIGINT" })}>
              Interrupt
            </Button>
            <Button icon="stop" disabled={task.busy} onPress={() => act("DELETE", "")}>
              Stop
            </Button>
          </div>
        )}
      </header>
      <Alert title="That did not work." text={task.error} />
      <LiveLog box={box} id={process.id} />
      <footer class="row apart hint">
        <span role="status">{outcome(process)}</span>
        <span>
          {process.id} · pid {process.pid}
        </span>
      </footer>
    </section>
  );
}

export function ProcessesTab({ box, query }: TabProps): VNode {
  const [command, setCommand] = useState("");
  const task = useTask();
  const load = useLoad<{ processes: Process[] }>(
    box.id,
    async (signal) => (await box.inside("GET", "/processes", undefined, signal)).json(),
    POLL_MS,
  );
  const newest = [...(load.data?.processes ?? [])].reverse();
  const chosen = newest.find(({ id }) => id === query.get("id")) ?? newest[0];

  function start(event: Event): void {
    event.preventDefault();
    void task.start(async () => {
      const { id }: Process = await (await box.inside("POST", "/processes", { command })).json();
      setCommand("");
      await load.reload();
      go(box.href("processes", { id }));
    });
  }

  return (
    <>
      <form class="box-inline" onSubmit={start}>
        <Field
          label="Run in the background"
          placeholder="python3 -m http.server 8000"
          literal
          maxLength={65536}
          value={command}
          onChange={setCommand}
        />
        <Button kind="primary" icon="play" disabled={task.busy}>
          Start
        </Button>
      </form>
      <Alert title="It did not start." text={task.error} />
      <Loaded load={load} what="the processes">
        {() =>
          chosen ? (
            <div class="box-split wide">
              <nav class="box-pane box-list" aria-label="Processes">
                {newest.map((each) => (
                  <a
                    key={each.id}
                    href={box.href("processes", { id: each.id })}
                    aria-current={each === chosen ? "true" : undefined}
                  >
                    <code>{each.command}</code>
                    <span class="row apart hint">
                      <span>
                        {each.kind} · <When time={each.started_at} />
                      </span>
                      <Pill tone={TONES[each.status]}>{each.status}</Pill>
                    </span>
                  </a>
                ))}
              </nav>
              <Chosen
                key={chosen.id + chosen.started_at}
                box={box}
                process={chosen}
                onChange={load.reload}
              />
            </div>
          ) : (
            <Empty
              icon="pulse"
              title="Nothing is running"
              command={`bothy exec ${box.title} --detach -- npm run dev`}
            >
              Start a command above, or from your own terminal. Its output shows here as it comes.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
