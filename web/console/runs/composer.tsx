import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Alert } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { call } from "../api";
import { Attach, attachments } from "./files";

interface ComposerProps {
  /** The agent's. */
  url: string;
  placeholder: string;
  takesFiles: boolean;
}

export function Composer({ url, placeholder, takesFiles }: ComposerProps): VNode {
  const [text, setText] = useState("");
  const [files, setFiles] = useState<File[]>([]);
  const task = useTask();
  // If only the answer was lost, the same draft sent again is the same message.
  const draft = useRef({ text, files, id: "" });

  function submit(event: Event): void {
    event.preventDefault();
    if (task.busy || !text.trim()) return;
    if (draft.current.text !== text || draft.current.files !== files)
      draft.current = { text, files, id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    void task.start(async () => {
      const message = { id: draft.current.id, text, attachments: await attachments(files) };
      await call("POST", `${url}/messages`, message);
      setText((now) => (now === text ? "" : now));
      setFiles((now) => now.filter((file) => !files.includes(file)));
    });
  }

  function receive(event: Event, from: DataTransfer | null): void {
    if (!takesFiles || !from?.files.length) return;
    event.preventDefault();
    setFiles([...files, ...from.files]);
  }

  return (
    <form class="composer stack tight" onSubmit={submit}>
      <Alert title="The message was not sent." text={task.error} />
      <div class="field">
        <textarea
          aria-label="Message"
          rows={2}
          value={text}
          placeholder={placeholder}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
          }}
          onPaste={(event) => receive(event, event.clipboardData)}
          onDrop={(event) => receive(event, event.dataTransfer)}
        />
      </div>
      <div class="row apart">
        {takesFiles ? <Attach files={files} onChange={setFiles} /> : <span />}
        <Button kind="primary" disabled={task.busy || !text.trim()}>
          Send
        </Button>
      </div>
    </form>
  );
}
