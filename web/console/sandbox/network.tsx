import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Pill, type Tone } from "../../ui/blocks";
import { Button, Field, Select } from "../../ui/controls";
import { bytes, count } from "../../ui/text";
import { call } from "../api";
import { Dialog } from "../dialog";
import { Loaded, useGet } from "../load";
import { type Column, Empty, Table, When } from "../page";
import type { TabProps } from "./box";

const POLL_MS = 3000;
const TONES: Record<string, Tone> = { allowed: "good", refused: "bad" };

interface Rules {
  allow?: string[];
  deny?: string[];
  except?: string[];
  max_bytes?: number;
  max_connections?: number;
}
type Policy = "none" | "public" | Rules;

interface Decision {
  time: string;
  result: string;
  detail: string;
}

interface Network {
  network: Policy;
  ceiling: Policy | null;
  counters: Record<"bytes_sent" | "bytes_received" | "connections" | "refused", number>;
  decisions: Decision[];
}

const COLUMNS: Column<Decision>[] = [
  { title: "Connection", cell: ({ detail }) => <code>{detail}</code> },
  { title: "Decision", cell: ({ result }) => <Pill tone={TONES[result] ?? "warn"}>{result}</Pill> },
  { title: "When", kind: "figure", cell: ({ time }) => <When time={time} /> },
];

function rulesOf(policy: Policy): Rules {
  return typeof policy === "string" ? {} : policy;
}

function Summary({ policy }: { policy: Policy }): VNode {
  const { allow, deny, except, max_bytes, max_connections } = rulesOf(policy);
  const places = (lead: string, list?: string[]) =>
    !!list?.length && (
      <p class="row box-places">
        {lead}
        {list.map((place) => (
          <code key={place}>{place}</code>
        ))}
      </p>
    );
  return (
    <>
      {policy === "none" || allow?.length === 0 ? (
        <p>Reaches nothing but the services that it was granted.</p>
      ) : (
        places("Reaches only", allow) || <p>Reaches any public address.</p>
      )}
      {places("Never", deny)}
      {places("except", except)}
      {max_bytes !== undefined && <p>Up to {bytes(max_bytes)} in all.</p>}
      {max_connections !== undefined && <p>Up to {count(max_connections, "connection")}.</p>}
    </>
  );
}

interface PolicyDialogProps {
  policy: Policy;
  onSave: (policy: Policy) => Promise<unknown>;
  onClose: () => void;
}

function PolicyDialog({ policy, onSave, onClose }: PolicyDialogProps): VNode {
  const { allow: allowed, deny: denied, ...kept } = rulesOf(policy);
  const [reach, setReach] = useState(policy === "none" ? "none" : allowed ? "listed" : "public");
  const [allow, setAllow] = useState(allowed?.join("\n") ?? "");
  const [deny, setDeny] = useState(denied?.join("\n") ?? "");

  function chosen(): Policy {
    if (reach === "none") return reach;
    const list = (text: string) => text.split(/[\s,]+/).filter(Boolean);
    const rules: Rules = { ...kept };
    if (reach === "listed") rules.allow = list(allow);
    if (list(deny).length) rules.deny = list(deny);
    return Object.keys(rules).length ? rules : "public";
  }

  const list = { rows: 3, maxLength: 2 ** 19 };
  return (
    <Dialog
      title="Network policy"
      action="Apply"
      onSubmit={() => onSave(chosen())}
      onClose={onClose}
    >
      <Select
        label="It may reach"
        options={[
          { value: "public", text: "Any public address" },
          { value: "listed", text: "Only the places listed" },
          { value: "none", text: "Nothing" },
        ]}
        value={reach}
        onChange={setReach}
      />
      {reach === "listed" && <Field label="Allow" {...list} value={allow} onChange={setAllow} />}
      {reach !== "none" && (
        <Field
          label="Deny"
          hint="One a line: example.com, *.example.com, 192.0.2.0/24 or *:25."
          {...list}
          value={deny}
          onChange={setDeny}
        />
      )}
      <p class="hint">It applies at once, and cuts the open connections that it forbids.</p>
    </Dialog>
  );
}

export function NetworkTab({ box }: TabProps): VNode {
  const url = `${box.url}/network`;
  const load = useGet<Network>(url, POLL_MS);
  const [editing, setEditing] = useState(false);
  return (
    <Loaded load={load} what="the network">
      {({ network, ceiling, counters, decisions }) => (
        <>
          <div class="box-halves">
            <section class="card stack tight" aria-label="Policy">
              <div class="row apart">
                <h2>Policy</h2>
                <Button kind="quiet" onPress={() => setEditing(true)}>
                  Change the policy
                </Button>
              </div>
              <Summary policy={network} />
              {ceiling && <h3 class="caption">Within the tenant's ceiling</h3>}
              {ceiling && <Summary policy={ceiling} />}
            </section>
            <dl class="card box-counters">
              {Object.entries({
                Connections: counters.connections.toLocaleString("en"),
                Refused: counters.refused.toLocaleString("en"),
                Sent: bytes(counters.bytes_sent),
                Received: bytes(counters.bytes_received),
              }).map(([name, figure]) => (
                <div key={name}>
                  <dt class="caption">{name}</dt>
                  <dd>{figure}</dd>
                </div>
              ))}
            </dl>
          </div>
          {decisions.length ? (
            <Table
              label="Latest decisions"
              columns={COLUMNS}
              rows={decisions}
              keyOf={(row) => decisions.indexOf(row)}
            />
          ) : (
            <Empty icon="external" title="No connections yet">
              Each place that the sandbox tries to reach shows here, with whether it was let
              through. The same decision is recorded once a minute.
            </Empty>
          )}
          {editing && (
            <PolicyDialog
              policy={network}
              onSave={(policy) => call("PUT", url, { network: policy }).then(load.reload)}
              onClose={() => setEditing(false)}
            />
          )}
        </>
      )}
    </Loaded>
  );
}
