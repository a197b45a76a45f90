import "./runs.css";
import "./trace.css";
import type { VNode } from "preact";
import { useGet } from "../load";
import type { PageProps } from "../router";
import { AgentPage } from "./agent";
import { type Prices, PricesContext } from "./cost";
import { NewRun } from "./forms";
import { KINDS } from "./kinds";
import { RunList } from "./list";
import { RepairPage } from "./repair";

function choose([place, id]: string[]): VNode {
  const kind = KINDS.find((it) => it.kind === id);
  if (place === "new" && kind) return <NewRun key={id} {...kind} />;
  if (place === "agents" && id) return <AgentPage key={id} id={id} />;
  if (place === "repairs" && id) return <RepairPage key={id} id={id} />;
  return <RunList />;
}

export function RunsPage({ segments }: PageProps): VNode {
  const prices = useGet<Prices>("/v1/prices").data;
  return <PricesContext value={prices}>{choose(segments)}</PricesContext>;
}
