import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Notice, Pill } from "../../ui/blocks";
import { Button, Tick } from "../../ui/controls";
import { Diff } from "../../ui/diff";
import { Icon } from "../../ui/icons";
import { bytes, count } from "../../ui/text";
import { save } from "../api";
import { Loaded, useGet } from "../load";
import type { Box } from "./box";

const FILES_STEP = 100;
const OPEN_FILES_MAX = 10;
const OPEN_LINES_MAX = 200;
const LINES_MAX = 3000;
const TONES = { added: "good", deleted: "bad", modified: "plain" } as const;
const OMITTED: Record<string, string> = {
  binary: "It is not text.",
  too_large: "It is too large to compare.",
  git_directory: "It is git's own.",
  diff_full: "The patch was full.",
};
const C_ESCAPES: Record<string, number> = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

interface Side {
  mode: string;
  size: number;
}

interface Change {
  path: string;
  status: keyof typeof TONES;
  type: string;
  omitted?: string;
  old: Side | null;
  new: Side | null;
}

interface Answer {
  changes: Change[];
  diff: string;
  truncated: boolean;
}

/** A name as git quotes it, less the quotes. */
function unquote(quoted: string): string {
  const codes = [...quoted.matchAll(/\\([0-7]{3})|\\(.)|./gsu)].flatMap(
    ([whole, octal, letter]) => {
      if (octal) return Number.parseInt(octal, 8);
      return C_ESCAPES[letter ?? ""] ?? [...new TextEncoder().encode(letter ?? whole)];
    },
  );
  return new TextDecoder().decode(Uint8Array.from(codes));
}

/** The lines of each file's hunks, by its name. No file is renamed, so both names are one. */
function hunksByName(patch: string): Map<string, string[]> {
  const files = new Map<string, string[]>();
  for (const part of `\n${patch}`.split("\ndiff --git ").slice(1)) {
    const [names = "", ...lines] = part.split("\n");
    const first = names.slice(0, (names.length - 1) / 2);
    const name = (first.startsWith('"') ? unquote(first.slice(1, -1)) : first).slice("a/".length);
    const start = lines.findIndex((line) => line.startsWith("@@"));
    if (start >= 0) files.set(name, (files.get(name) ?? []).concat(lines.slice(start)));
  }
  return files;
}

function remark({ omitted, old, new: now }: Change): string {
  const sizes = [old, now].flatMap((side) => (side ? bytes(side.size) : [])).join(" → ");
  const mode = old && now && old.mode !== now.mode ? ` Mode ${old.mode} → ${now.mode}.` : "";
  return `${OMITTED[omitted ?? ""] ?? "No lines differ."} ${sizes}.${mode}`;
}

interface FileProps {
  name: string;
  change: Change;
  lines?: string[];
  few: boolean;
}

function ChangedFile({ name, change, lines = [], few }: FileProps): VNode {
  const [open, setOpen] = useState(few && lines.length <= OPEN_LINES_MAX);
  const signed = (sign: string) => lines.filter((line) => line[0] === sign).length;
  return (
    <details class="fold box-change" open={open} onToggle={(e) => setOpen(e.currentTarget.open)}>
      <summary>
        <code>{name + (change.type === "directory" ? "/" : "")}</code>
        <Pill tone={TONES[change.status]}>{change.status}</Pill>
        {lines.length > 0 && (
          <span class="hint when">
            +{signed("+")} −{signed("-")}
          </span>
        )}
        <Icon name="chevron" />
      </summary>
      {open && lines.length > 0 && (
        <Diff patch={lines.slice(0, LINES_MAX).join("\n")} label={name} />
      )}
      {open && lines.length === 0 && <p class="hint">{remark(change)}</p>}
      {lines.length > LINES_MAX && <p class="hint">The rest is in the patch.</p>}
    </details>
  );
}

/** All but the directories that only hold other changes, which follow them. */
function worthListing(changes: Change[]): Change[] {
  const parents = new Set(changes.map(({ path }) => path.slice(0, path.lastIndexOf("/"))));
  return changes.filter(({ type, path }) => type !== "directory" || !parents.has(path));
}

function Listing({ answer, root }: { answer: Answer; root: string }): VNode {
  const [shown, setShown] = useState(FILES_STEP);
  const hunks = useMemo(() => hunksByName(answer.diff), [answer]);
  const changes = useMemo(() => worthListing(answer.changes), [answer]);
  return (
    <>
      {answer.truncated && (
        <Notice tone="warn" title="This is only a part." text="Give bothy diff a narrower path." />
      )}
      <div class="box-changes">
        {changes.length === 0 && <p class="hint loading">Nothing differs in {root}.</p>}
        {changes.slice(0, shown).map((change) => {
          const name = change.path.slice(root.length) || root;
          const few = changes.length <= OPEN_FILES_MAX;
          return (
            <ChangedFile key={name} name={name} change={change} lines={hunks.get(name)} few={few} />
          );
        })}
        {changes.length > shown && (
          <Button kind="quiet" onPress={() => setShown(shown + FILES_STEP)}>
            Show more
          </Button>
        )}
      </div>
      <footer class="row apart hint">
        {count(changes.length, "change")}
        {answer.diff && (
          <Button
            kind="quiet"
            icon="download"
            onPress={() => save(new Response(answer.diff), "changes.patch")}
          >
            Download the patch
          </Button>
        )}
      </footer>
    </>
  );
}

interface ChangesProps {
  box: Box;
  /** Without it, where the sandbox last stood. */
  from?: string;
  to: string;
  /** Goes beside its own controls. */
  children: ComponentChildren;
}

export function Changes({ box, from, to, children }: ChangesProps): VNode {
  const [everywhere, setEverywhere] = useState(false);
  const query = new URLSearchParams({
    path: everywhere ? "/" : "/workspace",
    to,
    ...(from && { from }),
  });
  const load = useGet<Answer>(`${box.url}/diff?${query}`);
  return (
    <>
      <div class="row apart box-bar">
        {children}
        <div class="row">
          <Tick checked={everywhere} onChange={setEverywhere}>
            Outside /workspace too
          </Tick>
          {to === "now" && (
            <Button kind="quiet" onPress={load.reload}>
              Refresh
            </Button>
          )}
        </div>
      </div>
      <Loaded load={load} what="the changes">
        {(answer) => <Listing answer={answer} root={everywhere ? "/" : "/workspace/"} />}
      </Loaded>
    </>
  );
}
