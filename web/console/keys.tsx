import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button, Field } from "../ui/controls";
import { call, path } from "./api";
import { Copyable } from "./copy";
import { Dialog } from "./dialog";
import { Loaded, useGet } from "./load";
import { type Column, Empty, Page, Table, When } from "./page";

const TENANT_MAX = 48;
const NAME_MAX = 128;

interface Key {
  id: string;
  tenant: string;
  name: string | null;
  created_at: string;
}

type Made = Key & { key: string };

function NewKey({ onClose }: { onClose: () => void }): VNode {
  const [tenant, setTenant] = useState("");
  const [name, setName] = useState("");
  const [made, setMade] = useState<Made | null>(null);
  if (made)
    return (
      <Dialog key="made" title={`A key for ${made.tenant}`} action="Done" onClose={onClose}>
        <p>Copy it now. The server keeps only its hash, and cannot show it again.</p>
        <Copyable text={made.key} what="the key" />
      </Dialog>
    );
  const submit = async () =>
    setMade(await call<Made>("POST", "/v1/keys", { tenant: tenant.trim(), name }));
  return (
    <Dialog title="New key" action="Create" onSubmit={submit} onClose={onClose} staysOpen>
      <Field
        label="Tenant"
        hint="Lower-case letters, digits, dashes and underscores. A new name makes a new tenant; “default” shares your own sandboxes."
        value={tenant}
        onChange={setTenant}
        maxLength={TENANT_MAX}
        literal
      />
      <Field label="Name" hint="Optional: what it is for." value={name} onChange={setName} maxLength={NAME_MAX} />
    </Dialog>
  );
}

function Revoke({ target, onClose }: { target: Key; onClose: () => void }): VNode {
  const submit = () => call("DELETE", path`/v1/keys/${target.id}`);
  return (
    <Dialog title={`Revoke ${target.name ?? target.id}?`} action="Revoke" danger onSubmit={submit} onClose={onClose}>
      <p>
        It stops working at once, and its streams, terminals and console sessions end. The sandboxes
        of {target.tenant} stay.
      </p>
    </Dialog>
  );
}

export function KeysPage(): VNode {
  const list = useGet<{ keys: Key[] }>("/v1/keys");
  const [dialog, setDialog] = useState<VNode | null>(null);
  function close(): void {
    setDialog(null);
    void list.reload();
  }
  const columns: Column<Key>[] = [
    {
      title: "Key",
      cell: (key) => (
        <>
          <strong>{key.name ?? "Unnamed"}</strong>
          <p class="hint">
            <code>{key.id}</code>
          </p>
        </>
      ),
    },
    { title: "Tenant", cell: (key) => key.tenant },
    { title: "Created", cell: (key) => <When time={key.created_at} /> },
    {
      title: "Actions",
      kind: "actions",
      cell: (key) => (
        <Button kind="quiet" label={`Revoke ${key.name ?? key.id}`} onPress={() => setDialog(<Revoke target={key} onClose={close} />)}>
          Revoke
        </Button>
      ),
    },
  ];
  return (
    <Page
      title="Keys"
      lead="A key belongs to one tenant, and sees only that tenant's sandboxes and runs."
      actions={
        <Button kind="primary" icon="plus" onPress={() => setDialog(<NewKey onClose={close} />)}>
          New key
        </Button>
      }
    >
      <Loaded load={list} what="the keys">
        {({ keys }) =>
          keys.length > 0 ? (
            <Table label="Keys" columns={columns} rows={keys} keyOf={(key) => key.id} />
          ) : (
            <Empty icon="key" title="Only the operator's key exists" command="bothy key create --tenant acme --name ci">
              Give each team or program a key of its own, which you can revoke without disturbing
              the others. Use New key, or the command line:
            </Empty>
          )
        }
      </Loaded>
      {dialog}
    </Page>
  );
}
