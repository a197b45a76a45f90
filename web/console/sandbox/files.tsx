import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Notice } from "../../ui/blocks";
import { Button, Field } from "../../ui/controls";
import { Refusal, save } from "../api";
import { Dialog } from "../dialog";
import { Empty } from "../page";
import { go } from "../router";
import type { Box, TabProps } from "./box";
import { baseName, overwrite, read } from "./contents";
import { useDrafts } from "./drafts";
import { OpenFile } from "./file";
import { Tree } from "./tree";

interface NewFileProps {
  box: Box;
  directory: string;
  onClose: () => void;
}

function NewFile({ box, directory, onClose }: NewFileProps): VNode {
  const [typed, setTyped] = useState(directory);
  async function create(): Promise<void> {
    const parts = typed.replace(/^\/workspace\//, "").split("/");
    if (parts.some((part) => ["", ".", ".."].includes(part)))
      throw new Refusal(400, "give a file's path below /workspace, such as src/main.py");
    const path = parts.join("/");
    if ((await read(box, path)).kind !== "missing")
      throw new Refusal(409, "there is a file of that name already");
    await overwrite(box, path, "");
    go(box.href("files", { path }));
  }
  return (
    <Dialog title="New file" action="Create" onSubmit={create} onClose={onClose}>
      <Field
        label="Path"
        hint="Below /workspace. Missing folders are made."
        literal
        maxLength={1024}
        value={typed}
        onChange={setTyped}
      />
    </Dialog>
  );
}

export function FilesTab({ box, query }: TabProps): VNode {
  const path = query.get("path") || null;
  const drafts = useDrafts(box.tenant, box.id);
  const [creating, setCreating] = useState(false);
  const others = drafts.paths.filter((each) => each !== path);
  return (
    <div class="box-split">
      <nav class="box-pane box-tree" aria-label="Files">
        <header class="row apart">
          <h2>/workspace</h2>
          <Button kind="quiet" icon="plus" onPress={() => setCreating(true)}>
            New file
          </Button>
        </header>
        <Tree box={box} directory="" selected={path} unsaved={drafts.paths} />
        {others.length > 0 && (
          <footer>
            <p class="caption">Unsaved</p>
            {others.map((each) => (
              <a key={each} href={box.href("files", { path: each })}>
                <span>{each}</span>
              </a>
            ))}
          </footer>
        )}
      </nav>
      {path ? (
        <OpenFile key={path} box={box} path={path} drafts={drafts} />
      ) : (
        <Empty
          icon="file"
          title="Choose a file, or make one"
          action={<Button onPress={() => setCreating(true)}>Make a file</Button>}
          command={`bothy cp ./project ${box.title}:`}
        >
          The tree follows what happens in the sandbox, which stays awake while you look. To bring a
          folder of your own:
        </Empty>
      )}
      {creating && (
        <NewFile
          box={box}
          directory={path?.slice(0, path.lastIndexOf("/") + 1) ?? ""}
          onClose={() => setCreating(false)}
        />
      )}
    </div>
  );
}

/** Edits whose sandbox has gone. */
export function Strays({ tenant, id }: { tenant: string; id: string }): VNode {
  const drafts = useDrafts(tenant, id);
  const keep = (path: string) => save(new Response(drafts.get(path)?.text), baseName(path));
  return (
    <>
      {drafts.paths.map((path) => (
        <div key={path} class="failed">
          <Notice tone="warn" title="You had unsaved edits:" text={path} />
          <div class="row">
            <Button onPress={() => keep(path)}>Download</Button>
            <Button onPress={() => drafts.set(path, null)}>Discard</Button>
          </div>
        </div>
      ))}
    </>
  );
}
