import type { VNode } from "preact";
import type { Tone } from "./blocks";
import { sentence } from "./text";

/** A patch for a repair, as the judge left it. */
export interface Judged {
  verdict: "invalid" | "failed_public" | "failed_hidden" | "accepted";
  reason: string | null;
  summary: string | null;
  hidden: { total: number } | null;
}

export function verdict({ verdict, reason, hidden }: Judged): { tone: Tone; text: string } {
  switch (verdict) {
    case "accepted":
      return hidden?.total
        ? { tone: "good", text: "Accepted. It passes checks that the proposer never saw." }
        : { tone: "warn", text: "Accepted on the public checks alone." };
    case "failed_hidden":
      return {
        tone: "bad",
        text: "Rejected. It passes the public checks, but not the independent ones.",
      };
    case "failed_public":
    case "invalid":
      return { tone: "bad", text: `Rejected. ${sentence(reason ?? "")}` };
  }
}

/** The claim, beside the finding. */
export function Testimony({ attempt }: { attempt: Judged }): VNode {
  const { tone, text } = verdict(attempt);
  return (
    <dl class="testimony">
      <div class="plain">
        <dt class="caption">The proposer says</dt>
        <dd class="prose">{attempt.summary ? <q>{attempt.summary}</q> : "Nothing usable."}</dd>
      </div>
      <div class={tone}>
        <dt class="caption">The judge found</dt>
        <dd class="prose">{text}</dd>
      </div>
    </dl>
  );
}
