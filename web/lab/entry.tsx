import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Alert, type Message, Notice } from "../ui/blocks";
import { Button, Field } from "../ui/controls";
import { Refusal } from "../ui/http";
import { Brand } from "../ui/icons";
import { useTask } from "../ui/task";
import { call, type Workspace } from "./api";

const PASS_SIZE_MAX = 16 * 1024;

const OUTLINE = [
  ["Choose", "a small app with a real bug."],
  ["Edit", "its code, or instruct a model."],
  ["Watch", "it run in a Linux sandbox."],
  ["Review", "the patch, and the evidence."],
];

interface EntryProps {
  greeting: Message | null;
  onEntered: (workspace: Workspace) => void;
}

export function Entry({ greeting, onEntered }: EntryProps): VNode {
  const [code, setCode] = useState("");
  const [name, setName] = useState("");
  const picker = useRef<HTMLInputElement>(null);
  const task = useTask();

  async function open(path: string, body: object): Promise<void> {
    onEntered(await (await call("POST", path, body)).json());
  }

  function submit(event: Event): void {
    event.preventDefault();
    void task.start(() => open("enter", { code, name: name.trim() }));
  }

  function recover(input: HTMLInputElement): void {
    const file = input.files?.[0];
    input.value = ""; // so that the same file can be tried again
    if (!file) return;
    void task.start(async () => {
      if (file.size > PASS_SIZE_MAX) throw new Refusal(413, "that file is too big to be a pass");
      await open("recover", { pass: await file.text() });
    });
  }

  return (
    <main class="entry">
      <div class="pitch">
        <Brand />
        <h1 tabIndex={-1}>
          “Fixed” is a claim. <span>Ask for the evidence.</span>
        </h1>
        <p class="prose">
          This is the repair bench. Here a patch counts only once it has passed checks that its
          author never saw. All you need is this browser.
        </p>
      </div>
      <div class="panel door">
        <form class="stack" onSubmit={submit}>
          <h2>Join the workshop</h2>
          {greeting && <Notice {...greeting} />}
          <Field label="Event code" value={code} onChange={setCode} maxLength={80} literal />
          <Field
            label="Your name"
            hint="Optional. Only your host sees it."
            value={name}
            onChange={setName}
            maxLength={80}
          />
          <Alert title="You are not in yet." text={task.error} />
          <Button kind="primary" disabled={task.busy}>
            Enter
          </Button>
        </form>
        <div class="row apart returning">
          <p class="hint">Been here before?</p>
          <Button kind="quiet" disabled={task.busy} onPress={() => picker.current?.click()}>
            Open a recovery pass
          </Button>
          <input ref={picker} type="file" hidden onChange={(e) => recover(e.currentTarget)} />
        </div>
      </div>
      <ol class="bare outline">
        {OUTLINE.map(([verb, rest]) => (
          <li key={verb}>
            <strong>{verb}</strong> {rest}
          </li>
        ))}
      </ol>
    </main>
  );
}
