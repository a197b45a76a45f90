import type { VNode } from "preact";
import { Page } from "../page";
import type { PageProps } from "../router";

export function SandboxPage({ id }: PageProps & { id: string }): VNode {
  return <Page title={id} />;
}
