/** What the model claimed, kept apart from what the server's own checks found. */
import type { ComponentChildren, VNode } from "preact";
import type { Tone } from "../../ui/blocks";
import { duration, sentence } from "../../ui/text";
import { Markdown } from "./markdown";
import { Detail, ending, Mark, Printed } from "./pieces";
import type { AppError, Check, Outcome } from "./shapes";

export interface Finding {
  tone: Tone;
  title: string;
  text: string;
}

interface VerdictProps {
  speaker: string;
  claim: string | null | undefined;
  finding: Finding;
  /** The evidence. */
  children?: ComponentChildren;
  unchecked?: string[];
}

export function Verdict({ speaker, claim, finding, children, unchecked }: VerdictProps): VNode {
  return (
    <div class="stack">
      <section class={`finding stack tight ${finding.tone}`} aria-label="What the checks found">
        <h2 class="caption">What the checks found</h2>
        <p class="headline">
          <Mark tone={finding.tone} />
          {finding.title}
        </p>
        <Phrase text={finding.text} />
        {children}
      </section>
      {unchecked?.length ? (
        <section class="stack tight" aria-label="What was not checked">
          <h2 class="caption">What was not checked</h2>
          <Remarks tone="warn" texts={unchecked} />
        </section>
      ) : null}
      <section class="claim stack tight" aria-label={`What ${speaker} says`}>
        <div class="row apart">
          <h2 class="caption">What {speaker} says</h2>
          <span class="hint">Its own words, not evidence</span>
        </div>
        {claim ? <Markdown text={claim} /> : <p class="hint">Nothing.</p>}
      </section>
    </div>
  );
}

/** The server's own wording, in which commands stand between backticks. */
export function Phrase({ text }: { text: string }): VNode {
  const parts = sentence(text).split(/`([^`]+)`/);
  return <p>{parts.map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}</p>;
}

export function Remarks({ tone, texts = [] }: { tone: Tone; texts?: string[] }): VNode | null {
  return texts.length ? (
    <ul class="bare remarks">
      {texts.map((text, i) => (
        <li key={i}>
          <Mark tone={tone} />
          <Phrase text={text} />
        </li>
      ))}
    </ul>
  ) : null;
}

function history({ passed, passed_before }: Check): string {
  if (typeof passed_before !== "boolean") return "";
  if (passed === passed_before) return passed ? "passed before too" : "failed before too";
  return passed ? "failed before" : "passed before";
}

export function Checks({ checks = [] }: { checks?: Check[] }): VNode | null {
  return checks.length ? (
    <ul class="bare evidence" aria-label="Checks">
      {checks.map((check, i) => (
        <li key={i}>
          <Detail
            open={!check.passed}
            summary={
              <>
                <Mark tone={check.passed ? "good" : "bad"} />
                <code class="grow">{check.command}</code>
                <span class="hint">{history(check)}</span>
              </>
            }
          >
            {() => (
              <>
                <p class="hint">
                  {check.timed_out ? "Ran out of time" : `Exit status ${check.exit_code}`} after{" "}
                  {duration(check.ms)}
                </p>
                <Printed label={`Output of ${check.command}`} text={check.output} />
              </>
            )}
          </Detail>
        </li>
      ))}
    </ul>
  ) : null;
}

export function Errors({ errors = [] }: { errors?: AppError[] }): VNode | null {
  return errors.length ? (
    <ul class="bare evidence" aria-label="Errors">
      {errors.map(({ source, message, detail }, i) => (
        <li key={i}>
          <Detail
            summary={
              <>
                <Mark tone="bad" />
                <span class="grow">{message}</span>
                <span class="hint">{source}</span>
              </>
            }
          >
            {() => <Printed label="The error" text={detail || message} />}
          </Detail>
        </li>
      ))}
    </ul>
  ) : null;
}

function findingOf({ status, error = "", result = {} }: Outcome): Finding {
  const say = (tone: Tone, title: string, text: string) => ({ tone, title, text });
  const { message = error, checks = [] } = result;
  const passing = checks.length === 1 ? "The check passes" : `All ${checks.length} checks pass`;
  if (result.health === "healthy")
    return say("good", "The app is healthy", "it was run in a fresh fork, and nothing failed");
  if (result.health === "unhealthy") return say("bad", "The app is not healthy", error);
  if (result.status === "improved")
    return result.verified
      ? say(
          "good",
          passing,
          "run on a fresh clone with the patch applied, outside the model’s sandbox",
        )
      : say("warn", "Not verified", message);
  if (result.status === "unchanged") return say("warn", "Nothing changed", message);
  if (result.status === "unfinished") return say("warn", "Unfinished", message);
  if (result.status === "failed") return say("bad", "The change does not pass", message);
  if (status !== "completed")
    return say(
      status === "failed" ? "bad" : "warn",
      status === "failed" || status === "limit"
        ? `The turn ${ending(status)}`
        : `The turn was ${status}`,
      error,
    );
  return say(
    "plain",
    "Nothing was checked",
    "this kind of run has no checks of its own, so read its changes before you trust them",
  );
}

export function AgentReport({ outcome, kind }: { outcome: Outcome; kind: string }): VNode {
  const { result = {} } = outcome;
  return (
    <Verdict
      speaker={kind === "delegate" ? "the program" : "the model"}
      claim={result.summary ?? outcome.text}
      finding={findingOf(outcome)}
      unchecked={result.unchecked}
    >
      <Checks checks={result.checks} />
      <Errors errors={result.errors} />
      <Remarks tone={result.health === "healthy" ? "good" : "plain"} texts={result.checked} />
      <Remarks tone="warn" texts={result.notes} />
      {result.pushed && (
        <p>
          Pushed to <code>{result.pushed.branch}</code> as{" "}
          <code>{result.pushed.commit.slice(0, 10)}</code>.
        </p>
      )}
    </Verdict>
  );
}
