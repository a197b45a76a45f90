import type { VNode } from "preact";
import { Page } from "./page";

export function SandboxesPage(): VNode {
  return <Page title="Sandboxes" />;
}
