import type { VNode } from "preact";
import { Button } from "../ui/controls";
import { Brand, Icon } from "../ui/icons";
import type { Identity } from "./api";
import { Empty, Page } from "./page";
import { href, useAddress } from "./router";
import { SECTIONS } from "./sections";

function Nowhere({ forOperator }: { forOperator: boolean }): VNode {
  return (
    <Page title="No such page">
      <Empty
        title={forOperator ? "This page is the operator's" : "Nothing has this address"}
        action={<a href={href("sandboxes")}>Go to your sandboxes</a>}
      >
        {forOperator
          ? "To see it, sign out, and sign in with the operator's key."
          : "The link may have been cut short."}
      </Empty>
    </Page>
  );
}

export function Layout({ me, onSignOut }: { me: Identity; onSignOut: () => void }): VNode {
  const { segments, query } = useAddress();
  const [name = "sandboxes", ...rest] = segments;
  const mine = SECTIONS.filter((section) => me.operator || !section.operator);
  const current = mine.find((section) => section.name === name);
  return (
    <div class="console">
      <header class="side">
        <Brand />
        <nav aria-label="Sections">
          {mine.map((section) => (
            <a
              key={section.name}
              href={href(section.name)}
              aria-current={section === current ? "page" : undefined}
            >
              <Icon name={section.icon} />
              {section.title}
            </a>
          ))}
        </nav>
        <div class="whoami">
          <p title={me.tenant}>
            <strong>{me.operator ? "Operator" : me.tenant}</strong>
            <span class="hint">{me.operator ? `tenant ${me.tenant}` : "tenant"}</span>
          </p>
          <Button kind="quiet" onPress={onSignOut}>
            Sign out
          </Button>
        </div>
      </header>
      <main>
        {current ? (
          <current.Page me={me} segments={rest} query={query} />
        ) : (
          <Nowhere forOperator={SECTIONS.some((section) => section.name === name)} />
        )}
      </main>
    </div>
  );
}
