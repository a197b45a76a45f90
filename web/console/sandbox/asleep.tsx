import type { VNode } from "preact";
import { Alert } from "../../ui/blocks";
import { Button } from "../../ui/controls";
import { useTask } from "../../ui/task";
import { Empty } from "../page";
import type { Box } from "./box";

/** Stands in for whatever would wake the sandbox by being shown. */
export function Asleep({ box, to }: { box: Box; to: string }): VNode {
  const task = useTask();
  const paused = box.about.state === "paused";
  const verb = paused ? "Resume" : "Wake";
  return (
    <>
      <Alert title="It did not start." text={task.error} />
      <Empty
        icon="pause"
        title={paused ? "This sandbox is paused" : "This sandbox is asleep"}
        action={
          <Button
            kind="primary"
            disabled={task.busy}
            onPress={() => task.start(() => box.change("resume"))}
          >
            {verb} it to {to}
          </Button>
        }
      >
        {paused ? "Its processes are frozen" : "It keeps its files and uses no memory"}, and this
        page leaves it so. Its checkpoints, network and audit log can be read as it is.
      </Empty>
    </>
  );
}
