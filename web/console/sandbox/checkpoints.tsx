import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Notice, Pill } from "../../ui/blocks";
import { Button, Field, Segments } from "../../ui/controls";
import { bytes } from "../../ui/text";
import { call, get } from "../api";
import { Dialog } from "../dialog";
import { Loaded, useLoad } from "../load";
import { Empty, When } from "../page";
import { go, href } from "../router";
import { create } from "../sandboxes";
import type { Box, TabProps } from "./box";
import { Changes } from "./changes";

const POLL_MS = 5000;
const PAGE = 100;
const NAME_HINT = "Optional. Letters, digits, dots, dashes and underscores.";

interface Checkpoint {
  id: string;
  name: string | null;
  parent: string | null;
  created_at: string;
  stored: number;
}

function titleOf({ id, name }: Checkpoint): string {
  return name ?? id.slice(0, 8);
}

interface NamingProps {
  title: string;
  action: string;
  about: string;
  onSubmit: (name: string | undefined) => Promise<unknown>;
  onClose: () => void;
}

function Naming({ about, onSubmit, ...props }: NamingProps): VNode {
  const [name, setName] = useState("");
  return (
    <Dialog {...props} onSubmit={() => onSubmit(name.trim() || undefined)}>
      <p>{about}</p>
      <Field
        label="Name"
        hint={NAME_HINT}
        literal
        required={false}
        maxLength={128}
        value={name}
        onChange={setName}
      />
    </Dialog>
  );
}

interface ForkProps {
  box: Box;
  /** Without it, the present. */
  from?: Checkpoint;
  onClose: () => void;
}

export function ForkDialog({ box, from, onClose }: ForkProps): VNode {
  async function fork(name: string | undefined): Promise<void> {
    const url = from ? "/v1/sandbox" : `${box.url}/fork`;
    go(href("sandboxes", await create(url, name ?? "", { from: from?.id })));
  }
  return (
    <Naming
      title={`Fork ${from ? `from ${titleOf(from)}` : box.title}`}
      action="Fork"
      about="The new sandbox gets the files, and none of the processes. This one is left as it is."
      onSubmit={fork}
      onClose={onClose}
    />
  );
}

async function readTimeline(box: Box, pages: number, signal: AbortSignal) {
  const query = new URLSearchParams({ limit: String(PAGE) });
  const all: Checkpoint[] = [];
  for (let left = pages; left > 0; left--) {
    const page = await get<{ checkpoints: Checkpoint[]; next_cursor: string | null }>(
      `${box.url}/checkpoints?${query}`,
      signal,
    );
    all.push(...page.checkpoints);
    if (!page.next_cursor) return { all, more: false };
    query.set("cursor", page.next_cursor);
  }
  return { all, more: true };
}

interface ChosenProps {
  box: Box;
  checkpoint: Checkpoint;
  onRestore: () => Promise<void>;
  onDelete: () => Promise<void>;
}

function Chosen({ box, checkpoint, onRestore, onDelete }: ChosenProps): VNode {
  const [asking, setAsking] = useState<"restore" | "fork" | "delete" | null>(null);
  const [span, setSpan] = useState("made");
  const title = titleOf(checkpoint);
  const onClose = () => setAsking(null);
  const { id, parent } = checkpoint;
  return (
    <section class="box-pane" aria-label="The chosen checkpoint">
      <header class="row apart">
        <h2>{title}</h2>
        <div class="row box-tools">
          <Button kind="quiet" label="Delete the checkpoint" onPress={() => setAsking("delete")}>
            Delete
          </Button>
          <Button kind="quiet" onPress={() => setAsking("fork")}>
            Fork from here
          </Button>
          <Button onPress={() => setAsking("restore")}>Restore</Button>
        </div>
      </header>
      <Changes
        box={box}
        {...(span === "made" ? { from: parent ?? "image", to: id } : { from: id, to: "now" })}
      >
        <Segments
          label="Changes to show"
          options={[
            { value: "made", text: "What it changed" },
            { value: "since", text: "Since then" },
          ]}
          value={span}
          onChange={setSpan}
        />
      </Changes>
      {asking === "fork" && <ForkDialog box={box} from={checkpoint} onClose={onClose} />}
      {asking === "restore" && (
        <Dialog title={`Restore ${title}?`} action="Restore" onSubmit={onRestore} onClose={onClose}>
          <p>
            Every process ends{box.about.state === "paused" && ", and so does the pause"}. All files
            go back to how they were. The present is checkpointed first, so the files can be had
            back.
          </p>
        </Dialog>
      )}
      {asking === "delete" && (
        <Dialog
          title={`Delete ${title}?`}
          action="Delete"
          danger
          onSubmit={onDelete}
          onClose={onClose}
        >
          <p>It can no longer be restored. Sandboxes that came from it keep their files.</p>
        </Dialog>
      )}
    </section>
  );
}

export function CheckpointsTab({ box, query }: TabProps): VNode {
  const pages = useRef(1);
  const load = useLoad(box.id, (signal) => readTimeline(box, pages.current, signal), POLL_MS);
  const [making, setMaking] = useState(false);
  const [restored, setRestored] = useState<{ title: string; undo: string } | null>(null);
  const chosen = load.data?.all.find(({ id }) => id === query.get("id"));

  async function show(id?: string): Promise<void> {
    await Promise.all([load.reload(), box.refresh()]);
    go(box.href("checkpoints", id ? { id } : undefined));
  }
  async function make(name: string | undefined): Promise<void> {
    await show((await call<Checkpoint>("POST", `${box.url}/checkpoints`, { name })).id);
  }
  async function restore(checkpoint: Checkpoint): Promise<void> {
    const { undo } = await call<{ undo: string }>("POST", `${box.url}/restore`, {
      checkpoint: checkpoint.id,
    });
    await show();
    setRestored({ title: titleOf(checkpoint), undo });
  }
  function older(): void {
    pages.current++;
    void load.reload();
  }

  const take = (
    <Button kind="primary" icon="plus" onPress={() => setMaking(true)}>
      Checkpoint
    </Button>
  );
  return (
    <Loaded load={load} what="the checkpoints">
      {({ all, more }) => (
        <>
          {restored && (
            <div class="failed" role="status">
              <Notice
                tone="good"
                title={`Restored ${restored.title}.`}
                text="To undo that, restore the checkpoint that was made first."
              />
              <a href={box.href("checkpoints", { id: restored.undo })}>Go to it</a>
            </div>
          )}
          <div class="box-split">
            <nav class="box-pane box-list box-timeline" aria-label="Timeline">
              <a href={box.href("checkpoints")} aria-current={chosen ? undefined : "true"}>
                <strong>Now</strong>
                <span class="hint">not yet checkpointed</span>
              </a>
              {all.map((each, i) => {
                // After a restore, a checkpoint does not follow from the one below it.
                const parent =
                  each.parent !== all[i + 1]?.id && all.find(({ id }) => id === each.parent);
                return (
                  <a
                    key={each.id}
                    href={box.href("checkpoints", { id: each.id })}
                    aria-current={each === chosen ? "true" : undefined}
                  >
                    <span class="row">
                      <strong>{titleOf(each)}</strong>
                      {each.id === restored?.undo && <Pill tone="plain">undo</Pill>}
                    </span>
                    <span class="hint">
                      <When time={each.created_at} /> · {bytes(each.stored)}
                      {parent && ` · from ${titleOf(parent)}`}
                    </span>
                  </a>
                );
              })}
              {more && (
                <Button kind="quiet" onPress={older}>
                  Show older
                </Button>
              )}
            </nav>
            {chosen ? (
              <Chosen
                key={chosen.id}
                box={box}
                checkpoint={chosen}
                onRestore={() => restore(chosen)}
                onDelete={() =>
                  call("DELETE", `${box.url}/checkpoints/${chosen.id}`).then(() => show())
                }
              />
            ) : all.length ? (
              <section class="box-pane" aria-label="The present">
                <header class="row apart">
                  <h2>Now</h2>
                  {take}
                </header>
                <Changes key={all[0]?.id} box={box} to="now">
                  <span class="hint">Since the last checkpoint or restore</span>
                </Changes>
              </section>
            ) : (
              <Empty
                icon="fork"
                title="No checkpoints yet"
                action={take}
                command={`bothy checkpoint ${box.title} --name tests-pass`}
              >
                A checkpoint keeps every file as it is now. Later you can see what changed since, go
                back to it, or fork from it.
              </Empty>
            )}
          </div>
          {making && (
            <Naming
              title="Checkpoint"
              action="Checkpoint"
              about="It keeps every file as it is now. Processes are held still for a moment."
              onSubmit={make}
              onClose={() => setMaking(false)}
            />
          )}
        </>
      )}
    </Loaded>
  );
}
