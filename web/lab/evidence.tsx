/** One evaluation. All that a program or a model wrote is drawn as text. */
import type { VNode } from "preact";
import { Fold, Meter, Output, Pill } from "../ui/blocks";
import { Differing } from "../ui/diff";
import { Icon } from "../ui/icons";
import type { Check, Evaluation, Preview, Score } from "./api";

interface EvidenceProps {
  evaluation: Evaluation;
  /** Whether the app has independent checks. */
  independent: boolean;
}

export function Evidence({ evaluation, independent }: EvidenceProps): VNode {
  const { exit_code, preview, output, checks } = evaluation;
  const firstFailure = checks.findIndex(({ passed }) => !passed);
  return (
    <>
      <dl class="scores">
        <Tally label="Public" score={evaluation.public} otherwise="Not run" />
        <Tally
          label="Independent"
          score={evaluation.hidden}
          otherwise={independent ? "Not run" : "None"}
        />
        <div>
          <dt class="caption">Exit code</dt>
          <dd class={exit_code === null ? "" : "figure"}>{exit_code ?? "None: it was ended"}</dd>
        </div>
      </dl>
      <div class="stack tight">
        <h3 class="caption">Public checks</h3>
        <ol class="bare checks frame" aria-label="Public checks">
          {checks.map((check, i) => (
            <CheckRow key={i} check={check} open={i === firstFailure} />
          ))}
        </ol>
      </div>
      <div class="products">
        <div class="stack tight">
          <h3 class="caption">App preview</h3>
          {preview ? (
            <AppPreview preview={preview} />
          ) : (
            <p class="hint">The first check gave no value to draw.</p>
          )}
        </div>
        <div class="stack tight">
          <h3 class="caption">Printed output</h3>
          {output ? (
            <Output label="Printed output" text={output} />
          ) : (
            <p class="hint">The code printed nothing.</p>
          )}
        </div>
      </div>
    </>
  );
}

interface TallyProps {
  label: string;
  score: Score | null;
  otherwise: string;
}

function Tally({ label, score, otherwise }: TallyProps): VNode {
  return (
    <div>
      <dt class="caption">{label}</dt>
      {score?.total ? (
        <dd class={score.passed === score.total ? "good" : "bad"}>
          <span class="figure">{score.passed}</span> of {score.total} pass
          <Meter value={score.passed} total={score.total} />
        </dd>
      ) : (
        <dd>{otherwise}</dd>
      )}
    </div>
  );
}

function CheckRow({ check, open }: { check: Check; open: boolean }): VNode {
  const { name, call, expected, actual, passed } = check;
  const summary = (
    <>
      <Icon name={passed ? "check" : "cross"} />
      <span class="unseen">{passed ? "Passes:" : "Fails:"}</span>
      <code>{call}</code>
      {name && name !== call && <span class="hint">{name}</span>}
    </>
  );
  return (
    <li class={passed ? "good" : "bad"}>
      <Fold summary={summary} open={open}>
        <dl>
          <dt>Expected</dt>
          <dd class="good">
            <Differing text={expected} other={passed ? undefined : actual} />
          </dd>
          <dt>Actual</dt>
          <dd>
            <Differing text={actual} other={passed ? undefined : expected} />
          </dd>
        </dl>
      </Fold>
    </li>
  );
}

function AppPreview({ preview }: { preview: Preview }): VNode {
  const { title, badge, tone, rows } = preview;
  return (
    <figure class={`preview ${badge === null ? "quote" : ""}`} aria-label="App preview">
      <div class="row apart">
        <strong class="prose">{title}</strong>
        {badge !== null && <Pill tone={tone}>{badge}</Pill>}
      </div>
      <dl>
        {rows.map(({ label, value }) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <figcaption class="hint">From the first check’s output</figcaption>
    </figure>
  );
}
