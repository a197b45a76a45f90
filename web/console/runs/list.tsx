import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button, Segments } from "../../ui/controls";
import { Icon } from "../../ui/icons";
import { sentence } from "../../ui/text";
import { get } from "../api";
import { Loaded, useLoad } from "../load";
import { type Column, Empty, Page, Table, When } from "../page";
import { href } from "../router";
import { compact } from "./cost";
import { KINDS, kindName } from "./kinds";
import { agentStatus, repairStatus, Status, useReloading } from "./pieces";
import type { Agent, Repair } from "./shapes";

const ROWS_AT_ONCE = 50;
const PAGE_MAX = 1000;
const REFRESH_MS = 3000;

interface Row {
  href: string;
  title: string;
  subtitle: string | null;
  kind: string;
  status: string;
  tokens?: number;
  created: string;
}

const COLUMNS: Column<Row>[] = [
  {
    title: "Run",
    cell: (row) => (
      <div class="run-name">
        <a href={row.href}>{row.title}</a>
        {row.subtitle && <p class="hint">{row.subtitle}</p>}
      </div>
    ),
  },
  { title: "Kind", cell: (row) => <span class="when">{kindName(row.kind)}</span> },
  { title: "Status", cell: (row) => <Status word={row.status} /> },
  { title: "Tokens", kind: "figure", cell: (row) => (row.tokens ? compact(row.tokens) : null) },
  { title: "Started", kind: "figure", cell: (row) => <When time={row.created} /> },
];

function agentRow(agent: Agent): Row {
  return {
    href: href("runs", "agents", agent.id),
    title: agent.name ?? agent.title ?? agent.id,
    subtitle: agent.name && agent.title,
    kind: agent.kind,
    status: agentStatus(agent),
    tokens: agent.totals.input_tokens + agent.totals.output_tokens,
    created: agent.created_at,
  };
}

function repairRow(repair: Repair): Row {
  return {
    href: href("runs", "repairs", repair.id),
    title: `Repair by ${repair.model}`,
    subtitle: repair.message && sentence(repair.message),
    kind: "repair",
    status: repairStatus(repair),
    created: repair.created_at,
  };
}

async function newest<T>(
  name: string,
  filter: object,
  wanted: number,
  signal: AbortSignal,
): Promise<T[]> {
  const found: T[] = [];
  let cursor: string | null = "";
  while (cursor !== null && found.length < wanted) {
    const limit = String(Math.min(wanted - found.length, PAGE_MAX));
    const query = new URLSearchParams({ ...filter, limit, ...(cursor && { cursor }) });
    const page: Record<string, T[]> & { next_cursor: string | null } = await get(
      `/v1/${name}?${query}`,
      signal,
    );
    found.push(...(page[name] ?? []));
    cursor = page.next_cursor;
  }
  return found;
}

async function read(kind: string, wanted: number, signal: AbortSignal): Promise<Row[]> {
  const [agents, repairs] = await Promise.all([
    kind === "repair" ? [] : newest<Agent>("agents", kind ? { kind } : {}, wanted, signal),
    kind && kind !== "repair" ? [] : newest<Repair>("repairs", {}, wanted, signal),
  ]);
  const rows = [...agents.map(agentRow), ...repairs.map(repairRow)];
  return rows.sort((a, b) => Date.parse(b.created) - Date.parse(a.created));
}

export function RunList(): VNode {
  const [kind, setKind] = useState("");
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  const load = useLoad(kind, (signal) => read(kind, shown + 1, signal), REFRESH_MS);
  useReloading(load.reload, shown - ROWS_AT_ONCE);
  const options = [
    { value: "", text: "All" },
    ...KINDS.map((it) => ({ value: it.kind, text: it.name })),
  ];
  return (
    <Page title="Runs" lead="Work that is done for you in sandboxes, with the evidence for it.">
      <nav class="starts" aria-label="Start a run">
        {KINDS.map(({ kind, icon, title, pitch }) => (
          <a key={kind} class="card" href={href("runs", "new", kind)}>
            <Icon name={icon} />
            <strong>{title}</strong>
            <span class="hint">{pitch}</span>
          </a>
        ))}
      </nav>
      <div>
        <Segments label="Kind" options={options} value={kind} onChange={setKind} />
      </div>
      <Loaded load={load} what="the runs">
        {(rows) =>
          rows.length ? (
            <>
              <Table
                label="Runs"
                columns={COLUMNS}
                rows={rows.slice(0, shown)}
                keyOf={(row) => row.href}
              />
              {rows.length > shown && (
                <Button onPress={() => setShown(2 * shown)}>Show older runs</Button>
              )}
            </>
          ) : (
            <Empty
              icon="play"
              title={kind ? "No runs of this kind" : "No runs yet"}
              command={(KINDS.find((it) => it.kind === kind) ?? KINDS[0])?.command}
            >
              Start one above, or from a terminal. Each appears here with its trace, its report and
              its patch.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
