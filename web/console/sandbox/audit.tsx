import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Pill } from "../../ui/blocks";
import { Button, Segments } from "../../ui/controls";
import { count, duration } from "../../ui/text";
import { get } from "../api";
import { Loaded, useLoad } from "../load";
import { type Column, Empty, Table } from "../page";
import type { TabProps } from "./box";

const ROWS = 50;
const PAGE = 1000;
const PAGES_MAX = 20;

/** Calls that change nothing. This page makes many of them itself. */
const LOOKS = /(^|[._])(get|list|ls|stat|watch|metrics|running|logs|read|diff|history|errors)$/;
const FINE = ["ok", "allowed", "client_gone"];

interface Entry {
  time: string;
  key_id: string | null;
  operation: string;
  duration_us: number;
  result: string;
  exit_code: number | null;
  detail: string | null;
}

const failed = ({ result, exit_code }: Entry) => !FINE.includes(result) || !!exit_code;

const VIEWS = {
  Actions: (entry: Entry) => !LOOKS.test(entry.operation),
  Failures: failed,
  Everything: () => true,
};
type View = keyof typeof VIEWS;

const COLUMNS: Column<Entry>[] = [
  { title: "Operation", cell: ({ operation }) => <strong class="when">{operation}</strong> },
  { title: "Detail", kind: "prose", cell: ({ detail }) => detail && <code>{detail}</code> },
  {
    title: "Result",
    cell: (entry) => (
      <Pill tone={failed(entry) ? "bad" : "plain"}>
        {entry.exit_code ? `exit ${entry.exit_code}` : entry.result.replaceAll("_", " ")}
      </Pill>
    ),
  },
  {
    title: "Key",
    cell: ({ key_id }) =>
      key_id && (
        <span class="when" title={key_id}>
          {key_id.slice(0, 8)}
        </span>
      ),
  },
  { title: "Took", kind: "figure", cell: ({ duration_us }) => duration(duration_us / 1000) },
  {
    title: "When",
    kind: "figure",
    cell: ({ time }) => (
      <time dateTime={time}>
        {new Date(time).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" })}
      </time>
    ),
  },
];

/** The newest `wanted` entries of the view, and whether there may be more. */
async function search(sandbox: string, view: View, wanted: number, signal: AbortSignal) {
  const query = new URLSearchParams({ sandbox, limit: String(PAGE) });
  const rows: Entry[] = [];
  let searched = 0;
  while (searched < (PAGE * PAGES_MAX * wanted) / ROWS && rows.length <= wanted) {
    const page = await get<{ entries: Entry[]; next_cursor: string | null }>(
      `/v1/audit?${query}`,
      signal,
    );
    rows.push(...page.entries.filter(VIEWS[view]));
    searched += page.entries.length;
    if (!page.next_cursor)
      return { rows: rows.slice(0, wanted), more: rows.length > wanted, searched };
    query.set("cursor", page.next_cursor);
  }
  return { rows: rows.slice(0, wanted), more: true, searched };
}

export function AuditTab({ box }: TabProps): VNode {
  const [view, setView] = useState<View>("Actions");
  const wanted = useRef(ROWS);
  const load = useLoad(view, (signal) => search(box.id, view, wanted.current, signal));

  function older(): void {
    wanted.current += ROWS;
    void load.reload();
  }

  return (
    <>
      <div class="row apart">
        <Segments
          label="Entries to show"
          options={(Object.keys(VIEWS) as View[]).map((value) => ({ value, text: value }))}
          value={view}
          onChange={setView}
        />
        <Button icon="refresh" onPress={load.reload}>
          Refresh
        </Button>
      </div>
      <Loaded load={load} what="the audit log">
        {({ rows, more, searched }) => (
          <>
            {rows.length ? (
              <Table
                label="Audit log"
                columns={COLUMNS}
                rows={rows}
                keyOf={(row) => rows.indexOf(row)}
              />
            ) : (
              <Empty icon="check" title={`None in the last ${count(searched, "call")}`}>
                Each call leaves an entry, served or refused. It never holds arguments, output or a
                file's contents.
              </Empty>
            )}
            {more && (
              <div class="row">
                <Button onPress={older}>Show older</Button>
              </div>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
