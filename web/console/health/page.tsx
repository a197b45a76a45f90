import type { VNode } from "preact";
import { Page } from "../page";
import type { PageProps } from "../router";

export function HealthPage(_: PageProps): VNode {
  return <Page title="Health" />;
}
