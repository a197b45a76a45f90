import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Icon } from "../../ui/icons";
import { useLoad } from "../load";
import type { Box } from "./box";

const ENTRIES_MAX = 1000;
const POLL_MS = 3000; // an open watch would keep others from putting the sandbox to sleep

interface Entry {
  name: string;
  type: string;
  target?: string;
  target_type?: string;
}

export interface TreeProps {
  box: Box;
  /** Below /workspace: empty, or ending in a slash. */
  directory: string;
  selected: string | null;
  unsaved: string[];
}

function isFolder(entry: Entry): boolean {
  return (entry.target_type ?? entry.type) === "directory";
}

function Folder({ name, ...props }: TreeProps & { name: string }): VNode {
  const holdsSelected = !!props.selected?.startsWith(props.directory);
  const [open, setOpen] = useState(holdsSelected);
  useEffect(() => setOpen((was) => was || holdsSelected), [holdsSelected]);
  return (
    <>
      <button type="button" aria-expanded={open} title={name} onClick={() => setOpen(!open)}>
        <Icon name="chevron" />
        <span>{name}</span>
      </button>
      {open && <Tree {...props} />}
    </>
  );
}

export function Tree(props: TreeProps): VNode {
  const { box, directory, selected, unsaved } = props;
  const request = { path: directory || ".", hidden: true, limit: ENTRIES_MAX };
  const { data, error, reload } = useLoad(
    directory,
    (signal) => box.tool<{ entries: Entry[]; truncated: boolean }>("ls", request, signal),
    POLL_MS,
  );
  // A file that was just made or deleted has also changed the selection.
  useEffect(() => void (data && reload()), [selected]);

  const entries = [...(data?.entries ?? [])].sort((a, b) => +isFolder(b) - +isFolder(a));
  const note =
    error ??
    (data?.truncated && `Only the first ${entries.length.toLocaleString("en")} are shown.`);
  return (
    <ul class="bare">
      {entries.map((entry) => {
        const path = directory + entry.name;
        return (
          <li key={entry.name}>
            {isFolder(entry) ? (
              <Folder {...props} name={entry.name} directory={`${path}/`} />
            ) : (
              <a
                href={box.href("files", { path })}
                title={entry.target ? `${entry.name} → ${entry.target}` : entry.name}
                aria-current={path === selected ? "true" : undefined}
              >
                <Icon name={entry.target ? "external" : "file"} />
                <span>{entry.name}</span>
                {unsaved.includes(path) && <i class="box-dot" role="img" aria-label="unsaved" />}
              </a>
            )}
          </li>
        );
      })}
      {(note || data?.entries.length === 0) && <li class="hint">{note || "Empty"}</li>}
    </ul>
  );
}
