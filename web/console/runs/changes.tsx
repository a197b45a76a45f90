import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Alert, Notice } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { Diff } from "../../ui/diff";
import { useTask } from "../../ui/task";
import { count } from "../../ui/text";
import { save } from "../api";
import { Detail } from "./pieces";

const OPEN_LINES_MAX = 600; // of all the files that start open
const LINES_AT_ONCE = 2000;
const FILES_AT_ONCE = 200;

interface FilePatch {
  path: string;
  /** Such as "new" or "binary". */
  marks: string[];
  lines: string[];
  added: number;
  removed: number;
}

const MARKS: [RegExp, string][] = [
  [/^new file/, "new"],
  [/^deleted file/, "deleted"],
  [/^new mode 100755/, "now executable"],
  [/^new mode 100644/, "no longer executable"],
  [/ 120000$/, "symlink"],
  [/^(GIT binary patch|Binary files)/, "binary"],
];

/** Git quotes an unusual name as C would, byte by byte. */
function unquote(name: string): string {
  if (!name.startsWith('"')) return name;
  const escaped = name.slice(1, -1).replace(/\\([0-7]{3})|\\(["\\])|%/g, (_, octal, plain) => {
    return plain ?? `%${(octal ? Number.parseInt(octal, 8) : 0x25).toString(16).padStart(2, "0")}`;
  });
  try {
    return decodeURIComponent(escaped);
  } catch {
    return name.slice(1, -1);
  }
}

/** A hunk's header says how many lines are its own, so no file's content can pass for a header. */
function split(patch: string): FilePatch[] {
  const files: FilePatch[] = [];
  let [old, fresh] = [0, 0];
  const begin = (name: string) => {
    const path = unquote(name.replace(/\t.*/, "")).replace(/^[ab]\//, "");
    files.push({ path, marks: [], lines: [], added: 0, removed: 0 });
  };
  for (const line of patch.split("\n")) {
    const file = files.at(-1);
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))?/.exec(line);
    if (file && (old > 0 || fresh > 0)) {
      file.lines.push(line);
      if (line[0] === "+") file.added++;
      if (line[0] === "-") file.removed++;
      if (line[0] === " " || line[0] === "-") old--;
      if (line[0] === " " || line[0] === "+") fresh--;
    } else if (file && hunk) {
      file.lines.push(line);
      [old, fresh] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    } else if (line.startsWith("diff --git ")) {
      const both = line.slice("diff --git ".length); // the same name twice: there are no renames
      begin(both.slice(0, (both.length - 1) / 2));
    } else if (line.startsWith("--- ") && (!file || file.lines.length)) {
      begin(line.slice("--- ".length));
    } else {
      file?.marks.push(...MARKS.flatMap(([form, mark]) => (form.test(line) ? mark : [])));
    }
  }
  return files;
}

function Counts({ added, removed }: { added: number; removed: number }): VNode {
  return (
    <span class="counts">
      <span class="good">+{added}</span> <span class="bad">−{removed}</span>
    </span>
  );
}

function Lines({ file }: { file: FilePatch }): VNode {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const table = useMemo(
    () => <Diff patch={file.lines.slice(0, shown).join("\n")} label={file.path} />,
    [file, shown],
  );
  if (!file.lines.length) return <p class="hint">There are no lines to show.</p>;
  return (
    <>
      {table}
      {file.lines.length > shown && (
        <Button kind="quiet" onPress={() => setShown(2 * shown)}>
          Show more ({count(file.lines.length - shown, "line")} left)
        </Button>
      )}
    </>
  );
}

interface PatchProps {
  patch: string;
  truncated?: boolean;
  /** Without it, there is no download. */
  download?: { name: string; fetch: () => Promise<Response> };
}

/** A patch of any number of files. */
export function Patch({ patch, truncated, download }: PatchProps): VNode {
  const files = useMemo(() => split(patch), [patch]);
  const [shown, setShown] = useState(FILES_AT_ONCE);
  const task = useTask();
  const sum = (key: "added" | "removed") => files.reduce((n, file) => n + file[key], 0);
  let room = OPEN_LINES_MAX;
  const fits = ({ lines }: FilePatch) => {
    if (!lines.length || lines.length > room) return false;
    room -= lines.length;
    return true;
  };
  return (
    <div class="stack tight">
      {download && (
        <div class="row apart">
          <p>
            <strong>{count(files.length, "file")}</strong>{" "}
            <Counts added={sum("added")} removed={sum("removed")} />
          </p>
          <Button
            icon="download"
            disabled={truncated || task.busy}
            onPress={() =>
              task.start(async () => void (await save(await download.fetch(), download.name)))
            }
          >
            Download the patch
          </Button>
        </div>
      )}
      <Alert title="The patch was not saved." text={task.error} />
      {truncated && (
        <Notice
          tone="warn"
          title="This is only a part."
          text="The changes are too large for a patch. Take the files from the sandbox."
        />
      )}
      {files.slice(0, shown).map((file, i) => (
        <div key={`${i} ${file.path}`} class="frame patch">
          <Detail
            open={fits(file)}
            summary={
              <>
                <code>{file.path}</code>
                <span class="hint grow">{file.marks.join(", ")}</span>
                <Counts {...file} />
              </>
            }
          >
            {() => <Lines file={file} />}
          </Detail>
        </div>
      ))}
      {files.length > shown && <Button onPress={() => setShown(2 * shown)}>Show more files</Button>}
    </div>
  );
}
