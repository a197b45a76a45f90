import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Pill, type Tone } from "../ui/blocks";
import { Button } from "../ui/controls";
import { call, path } from "./api";
import { Dialog } from "./dialog";
import { Loaded, useGet } from "./load";
import { type Column, Empty, Page, Table, When } from "./page";

const REFRESH_MS = 2000;

interface Node {
  id: string;
  name: string;
  address: string;
  state: "up" | "late" | "draining" | "lost";
  /** Whether it gave up its lease of its own accord. */
  drained: boolean;
  awake: number;
  max_instances: number;
  version: string;
  seen_at: string;
}

const TONES: Record<Node["state"], Tone> = { up: "good", late: "warn", draining: "warn", lost: "bad" };

const FACTS: Column<Node>[] = [
  {
    title: "Node",
    cell: (node) => (
      <>
        <strong>{node.name}</strong>
        <p class="hint">
          <code>{node.address}</code>
        </p>
      </>
    ),
  },
  {
    title: "State",
    cell: ({ state, drained }) =>
      state === "lost" && drained ? <Pill tone="plain">drained</Pill> : <Pill tone={TONES[state]}>{state}</Pill>,
  },
  { title: "Version", cell: (node) => node.version },
  { title: "Last seen", cell: (node) => <When time={node.seen_at} /> },
  {
    title: "Awake",
    kind: "figure",
    cell: (node) => node.state !== "lost" && `${node.awake} of ${node.max_instances}`,
  },
];

interface DrainProps {
  node: Node;
  /** Whether any other is up. */
  relieved: boolean;
  onClose: () => void;
}

function Drain({ node, relieved, onClose }: DrainProps): VNode {
  const submit = () => call("POST", path`/v1/nodes/${node.id}/drain`);
  return (
    <Dialog title={`Drain ${node.name}?`} action="Drain" danger onSubmit={submit} onClose={onClose}>
      <p>
        It takes no new work, finishes what it has, and stops. Its sandboxes keep their files and
        lose their processes. This cannot be called off.
      </p>
      <p>
        {relieved
          ? "They wake on the other nodes, where apps start again by themselves."
          : "No other node is up, so nothing will be served until one starts."}
      </p>
    </Dialog>
  );
}

export function NodesPage(): VNode {
  const list = useGet<{ nodes: Node[] }>("/v1/nodes", REFRESH_MS);
  const [target, setTarget] = useState<Node | null>(null);
  function close(): void {
    setTarget(null);
    void list.reload();
  }
  const actions: Column<Node> = {
    title: "Actions",
    kind: "actions",
    cell: (node) =>
      node.state === "up" && (
        <Button kind="quiet" label={`Drain ${node.name}`} onPress={() => setTarget(node)}>
          Drain
        </Button>
      ),
  };
  const relieved = !!list.data?.nodes.some(({ id, state }) => id !== target?.id && state === "up");
  return (
    <Page title="Nodes" lead="Any node answers any request. A lost node's sandboxes wake on the others.">
      <Loaded load={list} what="the nodes">
        {({ nodes }) =>
          nodes.length > 0 ? (
            <Table label="Nodes" columns={[...FACTS, actions]} rows={nodes} keyOf={(node) => node.id} />
          ) : (
            <Empty icon="servers" title="This server is on its own">
              To use more machines, give each the same PostgreSQL database and S3 bucket, in the
              settings <code>catalog</code> and <code>objects</code>.
            </Empty>
          )
        }
      </Loaded>
      {target && <Drain node={target} relieved={relieved} onClose={close} />}
    </Page>
  );
}
