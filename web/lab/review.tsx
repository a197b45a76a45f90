import type { VNode } from "preact";
import { Panel, Pill } from "../ui/blocks";
import { Button } from "../ui/controls";
import { Diff } from "../ui/diff";
import type { Session } from "./session";

export function Review({ session }: { session: Session }): VNode {
  const { result, path, settings, id } = session.app;
  const superseded = session.runningHere && session.run?.app === id && session.run.baseline;
  if (!result?.proposal || superseded)
    return (
      <Panel id="review" numeral={4} title="Review">
        <p class="empty">
          <strong>No patch to review.</strong> When a run with repair on produces one, it appears
          here. Your code changes only if you take it.
        </p>
      </Panel>
    );

  const { attempt, patch, module, verified } = result.proposal;
  const taken = settings.module === module;
  const stamp = <Pill tone={verified ? "good" : "warn"}>{verified ? "Verified" : "Proposal"}</Pill>;

  function take(): void {
    session.replaceModule(module);
    document.getElementById("edit")?.focus();
  }

  return (
    <Panel id="review" numeral={4} title="Review" actions={stamp}>
      <p>
        {verified
          ? "This patch passed the independent checks. That is evidence, not proof, so read it."
          : "This is only a proposal: it has not passed the independent checks."}
      </p>
      <div class="frame">
        <div class="row">
          <code>{path}</code>
          <span class="hint">Attempt {attempt}</span>
        </div>
        <Diff patch={patch} label={`Changes to ${path}`} />
      </div>
      <div class="row">
        <Button disabled={taken} onPress={take}>
          {taken ? "It is in the editor" : "Take it into the editor"}
        </Button>
        {!taken && settings.module !== result.module && (
          <p class="hint">This replaces the edits that you have made since the run.</p>
        )}
      </div>
    </Panel>
  );
}
