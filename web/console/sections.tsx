import type { VNode } from "preact";
import type { IconName } from "../ui/icons";
import { HealthPage } from "./health/page";
import { KeysPage } from "./keys";
import { LabsPage } from "./labs";
import { NodesPage } from "./nodes";
import type { PageProps } from "./router";
import { RunsPage } from "./runs/page";
import { SandboxPage } from "./sandbox/page";
import { SandboxesPage } from "./sandboxes";
import { UsagePage } from "./usage";

export interface Section {
  name: string;
  title: string;
  icon: IconName;
  Page: (props: PageProps) => VNode;
  /** Only for the operator. The API is what enforces it. */
  operator?: boolean;
}

function Sandboxes(props: PageProps): VNode {
  const [id, ...segments] = props.segments;
  return id ? <SandboxPage key={id} {...props} id={id} segments={segments} /> : <SandboxesPage {...props} />;
}

export const SECTIONS: Section[] = [
  { name: "sandboxes", title: "Sandboxes", icon: "box", Page: Sandboxes },
  { name: "runs", title: "Runs", icon: "play", Page: RunsPage },
  { name: "health", title: "Health", icon: "pulse", Page: HealthPage, operator: true },
  { name: "nodes", title: "Nodes", icon: "servers", Page: NodesPage, operator: true },
  { name: "usage", title: "Usage", icon: "bars", Page: UsagePage },
  { name: "keys", title: "Keys", icon: "key", Page: KeysPage, operator: true },
  { name: "labs", title: "Labs", icon: "flask", Page: LabsPage, operator: true },
];
