import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Panel, Pill } from "../ui/blocks";
import { Button, Field } from "../ui/controls";
import { useTask } from "../ui/task";
import { clock, day } from "../ui/text";
import { call, path, save, send } from "./api";
import { Copyable } from "./copy";
import { Dialog } from "./dialog";
import { EventForm, EventState, type LabEvent, titleOf, wholeNumber } from "./lab_event";
import { Loaded, useGet } from "./load";
import { type Column, Empty, Page, Table, When } from "./page";
import { go, href, type PageProps } from "./router";

const REFRESH_MS = 5000;

interface Participant {
  number: number;
  name: string;
  runs: { budget: number; used: number };
  running: boolean;
  entered_at: string;
}

const figure = (n: number): string => n.toLocaleString("en");
const moment = (time: string | null): string | null => time && `${day(time)}, ${clock(time).replace(" ", "\u00a0")}`;
const tokensOf = ({ tokens, tokens_spent }: LabEvent): string =>
  figure(tokens_spent) + (tokens === null ? "" : ` of ${figure(tokens)}`);

const EVENT_COLUMNS: Column<LabEvent>[] = [
  { title: "Event", cell: (event) => <a href={href("labs", event.id)}>{titleOf(event)}</a> },
  { title: "State", cell: (event) => <EventState event={event} /> },
  { title: "Code", cell: (event) => <code>{event.code}</code> },
  { title: "Seats taken", kind: "figure", cell: (e) => `${e.participants} of ${figure(e.seats)}` },
  { title: "Runs each", kind: "figure", cell: (event) => figure(event.runs) },
  { title: "Tokens", kind: "figure", cell: tokensOf },
];

function Events(): VNode {
  const list = useGet<{ labs: LabEvent[] }>("/v1/labs", REFRESH_MS);
  const [creating, setCreating] = useState(false);
  return (
    <Page
      title="Lab events"
      lead="Workshops on repair, for people who have only a browser."
      actions={
        <Button kind="primary" icon="plus" onPress={() => setCreating(true)}>
          New event
        </Button>
      }
    >
      <Loaded load={list} what="the events">
        {({ labs }) =>
          labs.length > 0 ? (
            <Table label="Events" columns={EVENT_COLUMNS} rows={labs} keyOf={(e) => e.id} />
          ) : (
            <Empty icon="flask" title="No events yet" command='bothy lab create --name "Friday workshop"'>
              An event gives you a code. Whoever enters it gets a faulty module, real sandboxes and
              a budget of runs. Use New event, or the command line:
            </Empty>
          )
        }
      </Loaded>
      {creating && <EventForm onClose={() => setCreating(false)} />}
    </Page>
  );
}

function TopUp({ url, who, onClose }: { url: string; who?: Participant; onClose: () => void }): VNode {
  const [runs, setRuns] = useState("10");
  const submit = async () =>
    call("POST", `${url}/top-up`, { runs: wholeNumber("Runs to add", runs), participant: who?.number });
  const title = `More runs for ${who ? who.name || `participant ${who.number}` : "all who are here"}`;
  return (
    <Dialog title={title} action="Add" onSubmit={submit} onClose={onClose}>
      <Field label="Runs to add" value={runs} onChange={setRuns} maxLength={7} literal />
    </Dialog>
  );
}

function Facts({ event }: { event: LabEvent }): VNode {
  const facts = {
    "Seats taken": `${event.participants} of ${figure(event.seats)}`,
    "Runs each": figure(event.runs),
    Proposer: event.model,
    Tokens: tokensOf(event),
    Opens: moment(event.opens_at) ?? "At once",
    Closes: moment(event.closes_at) ?? "Never",
  };
  return (
    <div class="pair">
      <Panel id="way-in" title="The way in">
        <p>Participants open this address, and enter the code.</p>
        <div class="stack tight">
          <Copyable text={`${location.origin}/lab`} what="the address" />
          <Copyable text={event.code} what="the code" />
        </div>
      </Panel>
      <Panel id="terms" title="Terms">
        <dl class="terms">
          {Object.entries(facts).map(([term, value]) => (
            <div key={term}>
              <dt class="caption">{term}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
      </Panel>
    </div>
  );
}

function Roster({ people, onTopUp }: { people: Participant[]; onTopUp: (who: Participant) => void }): VNode {
  if (people.length === 0)
    return (
      <Empty title="Nobody has entered yet">
        Try it yourself first, from the network that participants will use.
      </Empty>
    );
  const columns: Column<Participant>[] = [
    {
      title: "Participant",
      cell: (who) => (
        <div class="row">
          <span class="hint">{who.number}</span>
          <strong>{who.name || "No name"}</strong>
          {who.running && <Pill tone="good">running</Pill>}
        </div>
      ),
    },
    { title: "Entered", cell: (who) => <When time={who.entered_at} /> },
    { title: "Runs used", kind: "figure", cell: ({ runs }) => `${runs.used} of ${runs.budget}` },
    {
      title: "Actions",
      kind: "actions",
      cell: (who) => (
        <Button kind="quiet" label={`Add runs for participant ${who.number}`} onPress={() => onTopUp(who)}>
          Add runs
        </Button>
      ),
    },
  ];
  return <Table label="Participants" columns={columns} rows={people} keyOf={(who) => who.number} />;
}

function OneEvent({ id }: { id: string }): VNode {
  const url = path`/v1/labs/${id}`;
  const load = useGet<LabEvent>(url, REFRESH_MS);
  const event = load.data;
  const roster = useGet<{ participants: Participant[] }>(event ? `${url}/participants` : null, REFRESH_MS);
  const [dialog, setDialog] = useState<VNode | null>(null);
  const task = useTask();
  const [deleting, setDeleting] = useState(false);

  function close(): void {
    setDialog(null);
    void load.reload();
    void roster.reload();
  }
  const topUp = (who?: Participant) => setDialog(<TopUp url={url} who={who} onClose={close} />);
  const togglePause = () =>
    task.start(() => call("PATCH", url, { paused: !event?.paused }).then(load.reload));
  const download = () =>
    task.start(async () => void (await save(await send("GET", `${url}/results?format=csv`))));
  const remove = () => call("DELETE", url).then(() => go(href("labs"), { replace: true }));

  return (
    <Page
      title={event ? titleOf(event) : "Lab event"}
      badge={event && <EventState event={event} />}
      back={{ text: "Lab events", href: href("labs") }}
      actions={
        event && (
          <>
            <Button icon={event.paused ? "play" : "pause"} disabled={task.busy} onPress={togglePause}>
              {event.paused ? "Resume" : "Pause"}
            </Button>
            <Button onPress={() => setDialog(<EventForm event={event} onClose={close} />)}>Change</Button>
            <Button icon="trash" onPress={() => setDeleting(true)}>Delete</Button>
          </>
        )
      }
    >
      <Alert title="That did not work." text={task.error} />
      <Loaded load={load} what="the event">
        {(event) => (
          <>
            <Facts event={event} />
            <div class="row apart">
              <h2>Participants</h2>
              <div class="row">
                <Button kind="quiet" icon="plus" onPress={() => topUp()}>Add runs for all</Button>
                <Button kind="quiet" icon="download" onPress={download}>Results as CSV</Button>
              </div>
            </div>
            <Loaded load={roster} what="the participants">
              {({ participants }) => <Roster people={participants} onTopUp={topUp} />}
            </Loaded>
          </>
        )}
      </Loaded>
      {dialog}
      {deleting && (
        <Dialog title="Delete this event?" action="Delete" danger onSubmit={remove} onClose={() => setDeleting(false)}>
          <p>Everybody's work in it goes too, and cannot be brought back. Save the results first.</p>
        </Dialog>
      )}
    </Page>
  );
}

export function LabsPage({ segments: [id] }: PageProps): VNode {
  return id ? <OneEvent key={id} id={id} /> : <Events />;
}
