import type { ComponentChildren, VNode } from "preact";
import { Fold, Notice } from "../ui/blocks";
import { Button, Field, Tick } from "../ui/controls";
import { Icon } from "../ui/icons";
import { LESSONS, type Lesson, TROUBLES } from "./lessons";
import type { Session } from "./session";

const NOTE_LENGTH_MAX = 1000; // seven of them fit the server's 32 KiB, in any script
const MINUTES = LESSONS.reduce((sum, { minutes }) => sum + minutes, 0);

function styled(text: string): ComponentChildren {
  return text.split(/(`[^`]+`|\*[^*]+\*)/).map((part, i) => {
    if (part.startsWith("`")) return <code key={i}>{part.slice(1, -1)}</code>;
    return part.startsWith("*") ? <strong key={i}>{part.slice(1, -1)}</strong> : part;
  });
}

export function Guide({ session }: { session: Session }): VNode {
  const { done = {}, open = LESSONS[0]?.id } = session.workspace.guide;
  const reached = LESSONS.filter(({ id }) => done[id]).length;
  return (
    <aside class="guide stack" id="guide" aria-label="Guide" tabIndex={-1}>
      <div>
        <h2>The workshop</h2>
        <p class="hint">
          {MINUTES} minutes · {reached} of {LESSONS.length} checkpoints
        </p>
      </div>
      <ol class="bare lessons">
        {LESSONS.map((lesson, i) => (
          <li key={lesson.id} class={done[lesson.id] ? "done" : ""}>
            <h3>
              <button
                type="button"
                id={`lesson-${lesson.id}`}
                aria-expanded={lesson.id === open}
                onClick={() => session.note({ open: lesson.id === open ? "" : lesson.id })}
              >
                <span class="station">{done[lesson.id] ? <Icon name="check" /> : i + 1}</span>
                {lesson.title}
                {done[lesson.id] && <span class="unseen">, done</span>}
                <span class="hint">{lesson.minutes} min</span>
              </button>
            </h3>
            {lesson.id === open && <Step session={session} lesson={lesson} next={LESSONS[i + 1]} />}
          </li>
        ))}
      </ol>
      <div class="troubles">
        <Fold summary={<span class="heading">Troubleshooting</span>}>
          {TROUBLES.map(([symptom, remedy]) => (
            <Fold key={symptom} summary={symptom}>
              <p>{styled(remedy)}</p>
            </Fold>
          ))}
        </Fold>
      </div>
    </aside>
  );
}

interface StepProps {
  session: Session;
  lesson: Lesson;
  next: Lesson | undefined;
}

function Step({ session, lesson, next }: StepProps): VNode {
  const { done = {}, notes = {} } = session.workspace.guide;
  const { id, why, tasks, withoutModel, question, checkpoint } = lesson;

  function advance(to: Lesson): void {
    session.note({ open: to.id });
    document.getElementById(`lesson-${to.id}`)?.focus();
  }

  return (
    <div class="lesson stack">
      <p class="prose">{why}</p>
      <ol class="stack tight">
        {tasks.map((task) => (
          <li key={task}>{styled(task)}</li>
        ))}
      </ol>
      {withoutModel && !session.workspace.model && (
        <Notice tone="plain" title="" text={withoutModel} />
      )}
      <div class="checkpoint stack tight">
        <p class="caption">Checkpoint</p>
        <Field
          label={question}
          rows={3}
          maxLength={NOTE_LENGTH_MAX}
          value={notes[id] ?? ""}
          onChange={(note) => session.note({ notes: { ...notes, [id]: note } })}
        />
        <Tick
          checked={done[id] ?? false}
          onChange={(reached) => session.note({ done: { ...done, [id]: reached } })}
        >
          {checkpoint}
        </Tick>
        {next && done[id] && <Button onPress={() => advance(next)}>Next step</Button>}
      </div>
    </div>
  );
}
