import type { VNode } from "preact";
import { useId, useState } from "preact/hooks";
import { Alert, Notice, Pill } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { Editor, lineEnds } from "../../ui/editor";
import { useTask } from "../../ui/task";
import { bytes } from "../../ui/text";
import { Dialog } from "../dialog";
import { Loaded, useLoad } from "../load";
import { Empty } from "../page";
import { go } from "../router";
import type { Box } from "./box";
import * as contents from "./contents";
import type { Drafts } from "./drafts";

const POLL_MS = 3000;
const BIG_POLL_MS = 30_000;
const BIG_BYTES = 2 ** 17;

const NOT_SHOWN = {
  binary: ["This is not UTF-8 text", "The editor would damage it."],
  large: ["Too large to edit here", `The editor takes up to ${bytes(contents.EDIT_MAX)}.`],
  missing: ["No such file", "It was moved or deleted. Choose another."],
};

interface FileProps {
  box: Box;
  path: string;
  drafts: Drafts;
}

function NotShown({ box, file }: { box: Box; file: contents.Contents }): VNode | null {
  if (file.kind === "text") return null;
  const [title = "", why] = NOT_SHOWN[file.kind];
  const command = file.kind === "missing" ? undefined : `bothy cp ${box.title}:FILE .`;
  return (
    <Empty icon="file" title={title} command={command}>
      {why} {command && "Download it, or copy it out:"}
    </Empty>
  );
}

export function OpenFile({ box, path, drafts }: FileProps): VNode {
  const [big, setBig] = useState(false);
  async function read(signal: AbortSignal): Promise<contents.Contents> {
    const file = await contents.read(box, path, signal);
    setBig((was) => was || file.size > BIG_BYTES);
    return file;
  }
  const load = useLoad(path, read, big ? BIG_POLL_MS : POLL_MS);
  const [asking, setAsking] = useState<"delete" | "discard" | null>(null);
  // While it is saved, the text stays even if it is typed back to what the file held.
  const [typed, setTyped] = useState<string | null>(null);
  const task = useTask();
  const hint = useId();

  const file = load.data;
  const draft = drafts.get(path);
  const text = draft?.text ?? typed ?? file?.text ?? null;
  const stale = !!draft && !!file && !task.busy && file.text !== draft.base;
  const ends = lineEnds(draft?.base ?? file?.text ?? "");

  function edit(next: string): void {
    if (task.busy) setTyped(next);
    drafts.set(path, { base: (drafts.get(path) ?? { base: file?.text ?? null }).base, text: next });
  }

  function save(force = false): void {
    const sent = drafts.get(path);
    if (!sent || task.busy) return;
    void task.start(async () => {
      try {
        const saved = force
          ? await contents.overwrite(box, path, sent.text)
          : await contents.replace(box, path, sent.base, sent.text);
        await load.reload();
        // Typing may have gone on meanwhile.
        if (saved)
          drafts.set(path, { base: sent.text, text: drafts.get(path)?.text ?? sent.base ?? "" });
      } finally {
        setTyped(null);
      }
    });
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    save();
  }

  async function remove(): Promise<void> {
    await box.tool("delete", { path });
    drafts.set(path, null);
    go(box.href("files"));
  }

  const exists = file && file.kind !== "missing";
  return (
    <section class="box-pane" aria-label="The open file" onKeyDown={onKeyDown}>
      <header class="row apart">
        <div class="row">
          <h2>{path}</h2>
          <span role="status">{draft && <Pill tone="warn">unsaved</Pill>}</span>
        </div>
        <div class="row box-tools">
          {exists && file.size <= contents.DOWNLOAD_MAX && (
            <Button kind="quiet" onPress={() => task.start(() => contents.download(box, path))}>
              Download
            </Button>
          )}
          {exists && (
            <Button kind="quiet" label="Delete the file" onPress={() => setAsking("delete")}>
              Delete
            </Button>
          )}
          {draft && (
            <Button kind="quiet" label="Discard edits" onPress={() => setAsking("discard")}>
              Discard
            </Button>
          )}
          {text !== null && (
            <Button kind="primary" disabled={!draft || stale || task.busy} onPress={save}>
              Save
            </Button>
          )}
        </div>
      </header>
      <Alert
        title="That did not work."
        text={task.error && `${task.error}${draft ? " Your edits are kept here." : ""}`}
      />
      {stale && (
        <div class="failed" role="alert">
          <Notice
            tone="warn"
            title={`This file was ${exists ? "changed" : "deleted"} while you edited it.`}
            text="Your edits are kept here. Discard them to see it as it is, or overwrite it."
          />
          <Button onPress={() => save(true)}>Overwrite</Button>
        </div>
      )}
      {text === null ? (
        <Loaded load={load} what="the file">
          {(loaded) => <NotShown box={box} file={loaded} />}
        </Loaded>
      ) : (
        <Editor
          key={ends}
          ends={ends}
          path={path}
          value={text}
          onChange={edit}
          describedBy={hint}
        />
      )}
      <footer class="row apart hint">
        <span id={hint}>
          {text !== null && "Ctrl+S saves. Escape and then Tab leaves the editor."}
        </span>
        {exists && (
          <span>
            {bytes(file.size)}
            {text !== null && ` · ${ends} line ends`}
          </span>
        )}
      </footer>
      {asking && (
        <Dialog
          title={asking === "delete" ? "Delete this file?" : "Discard your edits?"}
          action={asking === "delete" ? "Delete" : "Discard"}
          danger
          onSubmit={asking === "delete" ? remove : async () => drafts.set(path, null)}
          onClose={() => setAsking(null)}
        >
          <code>{path}</code>
        </Dialog>
      )}
    </section>
  );
}
