import "./sandbox.css";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Notice } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { bytes } from "../../ui/text";
import { call, get, path, Refusal } from "../api";
import { Dialog } from "../dialog";
import { Loaded, useLoad } from "../load";
import { Empty, Page, SandboxState, Tabs, When } from "../page";
import { go, href, type PageProps } from "../router";
import { Asleep } from "./asleep";
import { AuditTab } from "./audit";
import { Box, type Description, type TabProps } from "./box";
import { CheckpointsTab, ForkDialog } from "./checkpoints";
import { useDrafts } from "./drafts";
import { FilesTab, Strays } from "./files";
import { NetworkTab } from "./network";
import { PreviewTab } from "./preview";
import { ProcessesTab } from "./processes";
import { TerminalTab } from "./terminal";

const POLL_MS = 3000;
const SHORT_ID = 6;
const BACK = { text: "Sandboxes", href: href("sandboxes") };

interface Tab {
  name: string;
  text: string;
  View: (props: TabProps) => VNode;
  /** Set if it works only while the sandbox runs: what waking it is for. */
  wakeTo?: string;
}

const TABS: Tab[] = [
  { name: "files", text: "Files", View: FilesTab, wakeTo: "see its files" },
  { name: "terminal", text: "Terminal", View: TerminalTab, wakeTo: "use its terminal" },
  { name: "processes", text: "Processes", View: ProcessesTab, wakeTo: "see its processes" },
  { name: "preview", text: "Preview", View: PreviewTab },
  { name: "checkpoints", text: "Checkpoints", View: CheckpointsTab },
  { name: "network", text: "Network", View: NetworkTab },
  { name: "audit", text: "Audit log", View: AuditTab },
];

function Facts({ about }: { about: Description }): VNode {
  const { limits, disk_used } = about;
  return (
    <ul class="bare box-facts">
      <li>
        <code>{about.id}</code>
      </li>
      <li>image {about.image}</li>
      {about.node && <li>on {about.node}</li>}
      <li>
        {limits.cpus} CPU, {bytes(limits.memory_mb * 2 ** 20)}
      </li>
      {disk_used && <li>{bytes(disk_used.bytes)} on disk</li>}
      <li>
        made <When time={about.created_at} />
      </li>
      {about.expires_at && <li>expires {new Date(about.expires_at).toLocaleString()}</li>}
    </ul>
  );
}

interface OpenProps extends TabProps {
  tab?: string;
  error?: string;
}

function Open({ box, query, tab = "files", error }: OpenProps): VNode {
  const [asking, setAsking] = useState<"fork" | "delete" | null>(null);
  const drafts = useDrafts(box.tenant, box.id);
  const task = useTask();
  const { state, ephemeral, recovered } = box.about;
  const current = TABS.find(({ name }) => name === tab);
  const running = state === "running";

  async function remove(): Promise<void> {
    await call("DELETE", box.url);
    for (const file of drafts.paths) drafts.set(file, null);
    go(BACK.href);
  }

  const actions = (
    <>
      {!ephemeral && (
        <Button
          icon={running ? "pause" : "play"}
          disabled={task.busy}
          onPress={() => task.start(() => box.change(running ? "pause" : "resume"))}
        >
          {{ running: "Pause", paused: "Resume", sleeping: "Wake" }[state]}
        </Button>
      )}
      <Button icon="fork" onPress={() => setAsking("fork")}>
        Fork
      </Button>
      <Button icon="trash" onPress={() => setAsking("delete")}>
        Delete
      </Button>
    </>
  );
  return (
    <Page
      title={box.about.name ?? `Sandbox ${box.id.slice(0, SHORT_ID)}`}
      back={BACK}
      badge={<SandboxState state={state} />}
      lead={<Facts about={box.about} />}
      actions={actions}
    >
      <Alert title="That did not work." text={task.error} />
      <Alert title="This may be out of date." text={error ? `${error} Trying again.` : null} />
      {recovered && (
        <Notice
          tone="warn"
          title={`Its node was lost, and it moved on ${new Date(recovered.at).toLocaleString()}.`}
          text={`Its processes ended, and its files went back to ${new Date(recovered.files_from).toLocaleString()}.`}
        />
      )}
      <Tabs
        label="This sandbox"
        tabs={TABS.map(({ name, text }) => ({ text, href: box.href(name), current: name === tab }))}
      />
      {!current ? (
        <Empty title="No such tab">Choose one of those above.</Empty>
      ) : current.wakeTo && !running ? (
        <Asleep box={box} to={current.wakeTo} />
      ) : (
        <current.View box={box} query={query} />
      )}
      {asking === "fork" && <ForkDialog box={box} onClose={() => setAsking(null)} />}
      {asking === "delete" && (
        <Dialog
          title={`Delete ${box.title}?`}
          action="Delete"
          danger
          onSubmit={remove}
          onClose={() => setAsking(null)}
        >
          <p>Its files, processes and previews go for good. Its checkpoints stay.</p>
        </Dialog>
      )}
    </Page>
  );
}

/** Null if there is none such. */
function describe(id: string, signal: AbortSignal): Promise<Description | null> {
  return get<Description>(path`/v1/sandbox/${id}`, signal).catch((thrown) => {
    if (thrown instanceof Refusal && [400, 404].includes(thrown.status)) return null;
    throw thrown;
  });
}

export function SandboxPage({ id, me, segments, query }: PageProps & { id: string }): VNode {
  const load = useLoad(id, (signal) => describe(id, signal), POLL_MS);
  if (load.data) {
    const box = new Box(load.data, me.tenant, load.reload);
    return <Open key={box.id} box={box} tab={segments[0]} query={query} error={load.error} />;
  }
  return (
    <Page title={id} back={BACK}>
      <Loaded load={load} what="the sandbox">
        {() => (
          <Empty
            icon="box"
            title="No such sandbox"
            action={<a href={BACK.href}>Go to your sandboxes</a>}
          >
            It was deleted, its time ran out, or it is another tenant's.
          </Empty>
        )}
      </Loaded>
      {load.data === null && <Strays tenant={me.tenant} id={id} />}
    </Page>
  );
}
