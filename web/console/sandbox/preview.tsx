import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Notice, Pill, type Tone } from "../../ui/blocks";
import { Button, Field, Segments } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { sentence } from "../../ui/text";
import { call, get, Refusal } from "../api";
import { Dialog } from "../dialog";
import { Loaded, useLoad } from "../load";
import { Empty, PreviewFrame } from "../page";
import { go } from "../router";
import { Asleep } from "./asleep";
import type { Box, TabProps } from "./box";

const POLL_MS = 3000;
const APP_TONES: Record<string, Tone> = { running: "good", restarting: "warn", failed: "bad" };

interface Port {
  port: number;
  url: string;
}

interface App {
  name: string;
  port: number;
  status: string;
  reason: string | null;
  last_failure: { message: string } | null;
}

async function readPreviews(box: Box, signal: AbortSignal) {
  const [{ ports }, { apps }] = await Promise.all([
    get<{ ports: Port[] }>(`${box.url}/ports`, signal),
    get<{ apps: App[] }>(`${box.url}/apps`, signal),
    box.refresh(), // a frame would wake one that was paused a moment ago
  ]);
  // A port may have both a preview and a tunnel.
  return { ports: ports.filter((a, i) => ports.findIndex((b) => a.port === b.port) === i), apps };
}

interface ShownProps extends Port {
  box: Box;
  app?: App;
  onChange: () => Promise<void>;
}

function Shown({ box, port, url, app, onChange }: ShownProps): VNode {
  const [round, setRound] = useState(0);
  const [revoking, setRevoking] = useState(false);
  const task = useTask();
  const restart = ({ name }: App) =>
    task.start(async () => {
      await call("POST", `${box.url}/apps/${encodeURIComponent(name)}/restart`, { wait: true });
      await onChange();
      setRound(round + 1);
    });
  const running = box.about.state === "running";
  return (
    <section class="box-pane" aria-label="Preview">
      <header class="row apart">
        <a class="box-address" href={url} target="_blank" rel="noreferrer">
          {url}
        </a>
        <div class="row box-tools">
          {app && (
            <Pill tone={APP_TONES[app.status] ?? "plain"}>
              {app.name}: {app.status}
            </Pill>
          )}
          {app && running && (
            <Button kind="quiet" disabled={task.busy} onPress={() => restart(app)}>
              Restart
            </Button>
          )}
          {running && (
            <Button kind="quiet" onPress={() => setRound(round + 1)}>
              Reload
            </Button>
          )}
          <Button kind="quiet" onPress={() => setRevoking(true)}>
            Revoke
          </Button>
        </div>
      </header>
      <Alert title="That did not work." text={task.error} />
      {app?.reason && app.last_failure && (
        <Notice tone="bad" title="The app is not up." text={sentence(app.last_failure.message)} />
      )}
      {running ? (
        <PreviewFrame key={round} url={url} title={`Port ${port}`} />
      ) : (
        <Asleep box={box} to="see the preview" />
      )}
      <footer class="hint">
        Whoever has this address is let in, and a visit wakes the sandbox.
      </footer>
      {revoking && (
        <Dialog
          title={`Revoke port ${port}?`}
          action="Revoke"
          danger
          onSubmit={() => call("DELETE", `${box.url}/ports/${port}`).then(onChange)}
          onClose={() => setRevoking(false)}
        >
          <p>Its address stops working for everybody. The server inside runs on.</p>
        </Dialog>
      )}
    </section>
  );
}

export function PreviewTab({ box, query }: TabProps): VNode {
  const load = useLoad(box.id, (signal) => readPreviews(box, signal), POLL_MS);
  const [typed, setTyped] = useState<string | null>(null);
  const choose = (port: number) => go(box.href("preview", { port: String(port) }));

  async function expose(): Promise<void> {
    if (!/^\d+$/.test(typed?.trim() ?? ""))
      throw new Refusal(400, "a port is a number, such as 8000");
    await call("POST", `${box.url}/ports`, { port: Number(typed) });
    await load.reload();
    choose(Number(typed));
  }

  const add = (kind?: "primary") => (
    <Button kind={kind} icon="plus" onPress={() => setTyped("")}>
      Expose a port
    </Button>
  );
  return (
    <>
      <Loaded load={load} what="the previews">
        {({ ports, apps }) => {
          const chosen = ports.find(({ port }) => String(port) === query.get("port")) ?? ports[0];
          if (!chosen)
            return (
              <Empty
                icon="external"
                title="No previews yet"
                action={add("primary")}
                command={`bothy app start ${box.title} web --port 5173 -- npm run dev`}
              >
                A preview is an address for a server in the sandbox. Expose its port, or start it as
                an app, which bothy keeps running.
              </Empty>
            );
          return (
            <>
              <div class="row apart">
                <Segments
                  label="Ports"
                  options={ports.map(({ port }) => ({ value: port, text: `Port ${port}` }))}
                  value={chosen.port}
                  onChange={choose}
                />
                {add()}
              </div>
              <Shown
                key={chosen.url}
                {...chosen}
                box={box}
                app={apps.find(({ port }) => port === chosen.port)}
                onChange={load.reload}
              />
            </>
          );
        }}
      </Loaded>
      {typed !== null && (
        <Dialog
          title="Expose a port"
          action="Expose"
          onSubmit={expose}
          onClose={() => setTyped(null)}
        >
          <Field
            label="Port"
            hint="Whoever has the address that this makes can reach it."
            literal
            maxLength={5}
            value={typed}
            onChange={setTyped}
          />
        </Dialog>
      )}
    </>
  );
}
