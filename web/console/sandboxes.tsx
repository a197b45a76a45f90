import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Meter } from "../ui/blocks";
import { Button, Field, Segments, Select } from "../ui/controls";
import { Icon } from "../ui/icons";
import { useTask } from "../ui/task";
import { bytes } from "../ui/text";
import { call, get, path, Refusal } from "./api";
import { Dialog } from "./dialog";
import { Loaded, useGet } from "./load";
import { type Column, Empty, Page, Pager, SandboxState, Table, When } from "./page";
import { go, href, type PageProps } from "./router";

const REFRESH_MS = 3000;
const PAGE_SIZE = 50;
const NAME_MAX = 128;
const NAME_HINT = "Optional. Letters, digits, dots, dashes and underscores.";
const METER_CELLS = 10;
const STATES = [
  { value: "", text: "All" },
  { value: "running", text: "Running" },
  { value: "sleeping", text: "Sleeping" },
  { value: "paused", text: "Paused" },
];
const NETWORKS = [
  { value: "", text: "The server's default" },
  { value: "public", text: "The public internet" },
  { value: "none", text: "None" },
];

interface Sandbox {
  id: string;
  name: string | null;
  state: string;
  image: string;
  node?: string | null;
  created_at: string;
  limits: { memory_mb: number; cpus: number };
  disk_used: { bytes: number };
  use: { cpus: number; memory_bytes: number } | null;
  ports: { port: number; url: string }[];
}

interface Listing {
  sandboxes: Sandbox[];
  next_cursor: string | null;
}

interface DialogOf {
  box: Sandbox;
  onClose: () => void;
}

const nameOf = (box: Sandbox): string => box.name ?? box.id;

/** With a name that is taken the API would hand back the old sandbox, as if it were new. */
export async function create(url: string, name: string, fields: object = {}): Promise<string> {
  if (name && (await get<Listing>(path`/v1/sandbox?name=${name}`)).sandboxes.length > 0)
    throw new Refusal(409, `There is already a sandbox called ${name}. Choose another name.`);
  return (await call<{ id: string }>("POST", url, { name: name || null, ...fields })).id;
}

function NewSandbox({ onClose }: { onClose: () => void }): VNode {
  const [name, setName] = useState("");
  const [image, setImage] = useState("host");
  const [network, setNetwork] = useState("");
  const images = useGet<{ images: { name: string }[] }>("/v1/images").data?.images ?? [];
  async function submit(): Promise<void> {
    const id = await create("/v1/sandbox", name.trim(), { image, network: network || null });
    go(href("sandboxes", id));
  }
  return (
    <Dialog title="New sandbox" action="Create" onSubmit={submit} onClose={onClose}>
      <Field label="Name" hint={NAME_HINT} value={name} onChange={setName} maxLength={NAME_MAX} />
      <Select
        label="Image"
        options={[
          { value: "host", text: "host (the server's own programs)" },
          ...images.map(({ name }) => ({ value: name, text: name })),
        ]}
        value={image}
        onChange={setImage}
      />
      <Select label="Network" options={NETWORKS} value={network} onChange={setNetwork} />
    </Dialog>
  );
}

function Fork({ box, onClose }: DialogOf): VNode {
  const [name, setName] = useState("");
  const submit = () => create(path`/v1/sandbox/${box.id}/fork`, name.trim());
  return (
    <Dialog title={`Fork ${nameOf(box)}`} action="Fork" onSubmit={submit} onClose={onClose}>
      <p>The fork starts with a copy of its files, and with no processes or previews.</p>
      <Field label="Name" hint={NAME_HINT} value={name} onChange={setName} maxLength={NAME_MAX} />
    </Dialog>
  );
}

function Delete({ box, onClose }: DialogOf): VNode {
  const submit = () => call("DELETE", path`/v1/sandbox/${box.id}`);
  return (
    <Dialog title={`Delete ${nameOf(box)}?`} action="Delete" danger onSubmit={submit} onClose={onClose}>
      <p>Its processes end, and its files and previews go. This cannot be undone.</p>
    </Dialog>
  );
}

function Gauge({ text, share }: { text: string; share: number }): VNode {
  return (
    <div class="gauge">
      {text}
      <Meter value={Math.ceil(Math.min(share, 1) * METER_CELLS)} total={METER_CELLS} />
    </div>
  );
}

const FACTS: Column<Sandbox>[] = [
  {
    title: "Sandbox",
    cell: (box) => (
      <>
        <a href={href("sandboxes", box.id)}>{nameOf(box)}</a>
        <p class="hint">
          {box.image} · <When time={box.created_at} />
          {box.node && ` · on ${box.node}`}
        </p>
      </>
    ),
  },
  { title: "State", cell: (box) => <SandboxState state={box.state} /> },
  {
    title: "Previews",
    cell: ({ ports }) =>
      ports.length === 0 ? (
        null
      ) : (
        <div class="row">
          {ports.map(({ port, url }) => (
            <a key={url} class="outward" href={url} target="_blank" rel="noopener noreferrer">
              {port}
              <Icon name="external" />
            </a>
          ))}
        </div>
      ),
  },
  {
    title: "CPU",
    cell: ({ use, limits }) =>
      use ? <Gauge text={`${Math.round(use.cpus * 100)}%`} share={use.cpus / limits.cpus} /> : null,
  },
  {
    title: "Memory",
    cell: ({ use, limits }) =>
      use ? (
        <Gauge text={bytes(use.memory_bytes)} share={use.memory_bytes / 2 ** 20 / limits.memory_mb} />
      ) : (
        null
      ),
  },
  // Even an empty one takes some room, so 0 is one that has not been measured yet.
  { title: "Disk", kind: "figure", cell: ({ disk_used }) => disk_used.bytes > 0 && bytes(disk_used.bytes) },
];

export function SandboxesPage({ query }: PageProps): VNode {
  const state = query.get("state") ?? "";
  const cursor = query.get("cursor") ?? "";
  const filter = (at: string) => (state && path`&state=${state}`) + (at && path`&cursor=${at}`);
  const pageAt = (at: string) => `${href("sandboxes")}?${filter(at).slice(1)}`;
  const list = useGet<Listing>(
    `/v1/sandbox?details=true&limit=${PAGE_SIZE}${filter(cursor)}`,
    REFRESH_MS,
  );
  const [dialog, setDialog] = useState<VNode | null>(null);
  const task = useTask();

  function close(): void {
    setDialog(null);
    void list.reload();
  }

  function actions(box: Sandbox): VNode {
    const paused = box.state === "paused";
    const toggle = () =>
      task.start(async () => {
        await call("POST", path`/v1/sandbox/${box.id}/${paused ? "resume" : "pause"}`);
        await list.reload();
      });
    const button = (verb: string, onPress: () => void) => (
      <Button kind="quiet" label={`${verb} ${nameOf(box)}`} disabled={task.busy} onPress={onPress}>
        {verb}
      </Button>
    );
    return (
      <>
        {button(paused ? "Resume" : "Pause", toggle)}
        {button("Fork", () => setDialog(<Fork box={box} onClose={close} />))}
        {button("Delete", () => setDialog(<Delete box={box} onClose={close} />))}
      </>
    );
  }

  const nothing =
    state || cursor ? (
      <Empty title={cursor ? "There are no more" : `None is ${state}`}>
        A sandbox sleeps when it is idle, and wakes at the next call.{" "}
        <a href={href("sandboxes")}>Show all sandboxes</a>
      </Empty>
    ) : (
      <Empty icon="box" title="No sandboxes yet" command="bothy create --name dev">
        A sandbox is a Linux computer for an agent, or for you, with files, a terminal and previews.
        Make one with New sandbox, or from the command line:
      </Empty>
    );

  return (
    <Page
      title="Sandboxes"
      actions={
        <>
          <Segments
            label="State"
            options={STATES}
            value={state}
            onChange={(next) => go(href("sandboxes") + (next && path`?state=${next}`))}
          />
          <Button kind="primary" icon="plus" onPress={() => setDialog(<NewSandbox onClose={close} />)}>
            New sandbox
          </Button>
        </>
      }
    >
      <Alert title="That did not work." text={task.error} />
      <Loaded load={list} what="the sandboxes">
        {({ sandboxes, next_cursor }) =>
          sandboxes.length === 0 ? (
            nothing
          ) : (
            <>
              <Table
                label="Sandboxes"
                columns={[...FACTS, { title: "Actions", kind: "actions", cell: actions }]}
                rows={sandboxes}
                keyOf={(box) => box.id}
              />
              <Pager cursor={cursor} next={next_cursor} hrefAt={pageAt} />
            </>
          )
        }
      </Loaded>
      {dialog}
    </Page>
  );
}
