import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Alert } from "../ui/blocks";
import { Button } from "../ui/controls";
import { useTask } from "../ui/task";

interface DialogProps {
  title: string;
  /** The word on its button. Without `onSubmit`, that only closes it. */
  action: string;
  danger?: boolean;
  /** It closes when this succeeds, and shows what this throws. */
  onSubmit?: () => Promise<unknown>;
  /** For a first step, which its owner replaces with the next. */
  staysOpen?: boolean;
  onClose: () => void;
  children: ComponentChildren;
}

/** A modal form, open for as long as it is rendered. */
export function Dialog(props: DialogProps): VNode {
  const { title, action, danger, onSubmit, staysOpen, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const task = useTask();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // The browser's own closing gives the focus back.
  const close = () => dialog.current?.close();

  function submit(event: Event): void {
    event.preventDefault();
    if (task.busy) return;
    void task.start(async () => {
      await onSubmit?.();
      if (!staysOpen) close();
    });
  }

  return (
    <dialog ref={dialog} class="dialog" aria-labelledby={id} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        {children}
        <Alert title="That did not work." text={task.error} />
        <div class="row">
          {onSubmit && <Button onPress={close}>Cancel</Button>}
          <Button kind={danger ? "danger" : "primary"} disabled={task.busy}>
            {action}
          </Button>
        </div>
      </form>
    </dialog>
  );
}
