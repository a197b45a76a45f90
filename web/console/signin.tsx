import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { Alert, type Message, Notice } from "../ui/blocks";
import { Button, Field } from "../ui/controls";
import { Brand } from "../ui/icons";
import { useTask } from "../ui/task";

const KEY_LENGTH_MAX = 256;

interface SignInProps {
  greeting: Message | null;
  onKey: (key: string) => Promise<void>;
}

export function SignIn({ greeting, onKey }: SignInProps): VNode {
  const [key, setKey] = useState("");
  const task = useTask();
  useLayoutEffect(() => {
    document.title = "Sign in · bothy";
    document.querySelector("input")?.focus();
  }, []);
  function submit(event: Event): void {
    event.preventDefault();
    void task.start(() => onKey(key.trim()));
  }
  return (
    <main class="signin stack">
      <Brand />
      <form class="card stack" onSubmit={submit}>
        <h1>Sign in to the console</h1>
        {greeting && !task.error && (
          <div role="status">
            <Notice {...greeting} />
          </div>
        )}
        <Field
          label="API key"
          hint="A tenant's key, or the server's own: see the file api-key in its data directory."
          value={key}
          onChange={setKey}
          maxLength={KEY_LENGTH_MAX}
          literal
          secret
        />
        <Alert title="Not signed in." text={task.error} />
        <Button kind="primary" disabled={task.busy}>
          Sign in
        </Button>
      </form>
      <p class="hint">
        Or run <code>bothy console</code> for a link that signs you in once.
      </p>
    </main>
  );
}
