import type { VNode } from "preact";
import { Segments } from "../ui/controls";
import { bytes } from "../ui/text";
import { path } from "./api";
import { Loaded, useGet } from "./load";
import { type Column, Empty, Page, Pager, Table } from "./page";
import { go, href, type PageProps } from "./router";

const REFRESH_MS = 15_000;
const RANGES = [
  { value: "1h", text: "Hour" },
  { value: "24h", text: "Day" },
  { value: "7d", text: "Week" },
  { value: "30d", text: "30 days" },
];

interface Use {
  tenant: string;
  sandboxes: number;
  awake: number;
  previews: number;
  disk_bytes: number;
  model_tokens: number;
  sandbox_hours: number;
  preview_hours: number;
  cpu_hours: number;
  memory_gib_hours: number;
  cost: number | null;
}

interface Usage {
  currency: string;
  tenants: Use[];
  next_cursor: string | null;
}

/** What is small but not nothing must not read as nothing. */
function amount(n: number): string {
  if (n > 0 && n < 0.01) return "< 0.01";
  return n.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

const TENANT: Column<Use> = { title: "Tenant", cell: (use) => <strong>{use.tenant}</strong> };
const figure = (title: string, cell: (use: Use) => string): Column<Use> => ({ title, kind: "figure", cell });

const PRESENT = [
  TENANT,
  figure("Sandboxes", (use) => use.sandboxes.toLocaleString("en")),
  figure("Awake", (use) => use.awake.toLocaleString("en")),
  figure("Previews", (use) => use.previews.toLocaleString("en")),
  figure("Disk", (use) => bytes(use.disk_bytes)),
  figure("Tokens this period", (use) => use.model_tokens.toLocaleString("en")),
];

const overTime = (currency: string) => [
  TENANT,
  figure("Sandbox hours", (use) => amount(use.sandbox_hours)),
  figure("Preview hours", (use) => amount(use.preview_hours)),
  figure("CPU hours", (use) => amount(use.cpu_hours)),
  figure("Memory GiB-hours", (use) => amount(use.memory_gib_hours)),
  figure(`Cost, ${currency}`, (use) => (use.cost === null ? "–" : amount(use.cost))),
];

export function UsagePage({ me, query }: PageProps): VNode {
  const range = query.get("range") ?? "24h";
  const cursor = query.get("cursor") ?? "";
  const filter = (span: string, at: string) => path`?range=${span}` + (at && path`&cursor=${at}`);
  const usage = useGet<Usage>(`/v1/usage${filter(range, cursor)}`, REFRESH_MS);
  const table = (label: string, columns: Column<Use>[], rows: Use[]) => (
    <div class="even">
      <Table label={label} columns={columns} rows={rows} keyOf={(use) => use.tenant} />
    </div>
  );
  return (
    <Page
      title="Usage"
      lead={me.operator ? "What each tenant holds, and has used." : "What you hold, and have used."}
      actions={
        <Segments label="Range" options={RANGES} value={range} onChange={(next) => go(href("usage") + filter(next, cursor))} />
      }
    >
      <Loaded load={usage} what="the usage">
        {({ tenants, currency, next_cursor }) =>
          tenants.length === 0 ? (
            <Empty icon="bars" title="Nothing has been used yet">
              A tenant appears here once it has a sandbox. <a href={href("sandboxes")}>Make one</a>
            </Empty>
          ) : (
            <>
              <h2>The last {RANGES.find(({ value }) => value === range)?.text.toLowerCase()}</h2>
              {table("Over the range", overTime(currency), tenants)}
              {me.operator && tenants.every((use) => use.cost === null) && (
                <p class="hint">
                  To see costs, set <code>prices</code> in the server's settings.
                </p>
              )}
              <h2>Now</h2>
              {table("Now", PRESENT, tenants)}
              <Pager cursor={cursor} next={next_cursor} hrefAt={(at) => href("usage") + filter(range, at)} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
