/** The forms that start a run. The server is what judges their fields. */
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Fold, Notice } from "../../ui/blocks";
import { Button, Field, Select, Tick } from "../../ui/controls";
import { Icon } from "../../ui/icons";
import { useTask } from "../../ui/task";
import { bytes, count } from "../../ui/text";
import { call, Refusal } from "../api";
import { Loaded, useGet } from "../load";
import { Empty, Page } from "../page";
import { go, href } from "../router";
import { Attach, attachments, base64, sizeOf } from "./files";
import type { Kind } from "./kinds";
import { BACK } from "./pieces";
import type { Models } from "./shapes";

const LINE_MAX = 2000;
const TEXT_MAX = 100_000;
const FOLDER_MAX = 40 << 20; // in base64 it must fit a request of 64 MiB
const SEARCH = "builtin/search";
const LAST_MODEL = "bothy.model.1";
const NEVER_SENT =
  /(^|\/)(\.git|\.hg|\.svn|\.jj|__pycache__|\.?venv|node_modules)\/|(^|\/)\.env[^/]*$/;
const READERS = ["read", "grep", "find", "ls", "stat", "diff"];

const POLICIES: Record<string, { text: string; spec: object }> = {
  never: { text: "Nothing", spec: {} },
  commands: {
    text: "Commands and delegations",
    spec: { tools: withPolicy("ask", ["exec", "git", "delegate"]) },
  },
  changes: {
    text: "All but reading",
    spec: { policy: "ask", tools: withPolicy("allow", READERS) },
  },
};

function withPolicy(policy: string, tools: string[]): object {
  return Object.fromEntries(tools.map((tool) => [tool, { policy }]));
}

interface TextOptions {
  hint?: string;
  placeholder?: string;
  rows?: number;
  required?: boolean;
}

/** Text fields, named as the API names them. `given` has those that are filled in. */
function useFields(initial: Record<string, string>) {
  const [values, setValues] = useState(initial);
  const filled = Object.entries(values).filter(([, value]) => value.trim());
  const field = (name: string, label: string, options: TextOptions = {}) => (
    <Field
      label={label}
      value={values[name] ?? ""}
      onChange={(value) => setValues((old) => ({ ...old, [name]: value }))}
      maxLength={options.rows ? TEXT_MAX : LINE_MAX}
      literal={!options.rows}
      required={false}
      {...options}
    />
  );
  return { given: Object.fromEntries(filled.map(([name, value]) => [name, value.trim()])), field };
}

function useAgentFields(models: Models) {
  const fields = useFields({ model: models.default ?? localStorage.getItem(LAST_MODEL) ?? "" });
  const model = fields.field("model", "Model", { required: true, hint: `${reachable(models)}.` });
  const name = fields.field("name", "Name", { hint: "For the list and the command line." });
  return { ...fields, model, name };
}

function useAttempts() {
  const [value, setValue] = useState("3");
  const options = ["1", "2", "3", "5", "10"].map((text) => ({ value: text, text }));
  const field = <Select label="Attempts" options={options} value={value} onChange={setValue} />;
  return { given: { attempts: Number(value) }, field };
}

function reachable({ providers }: Models): string {
  const forms = providers.filter(({ ready }) => ready).map(({ prefix }) => `${prefix}NAME`);
  return forms.length
    ? `This server can reach ${forms.join(", ")}`
    : "This server has no model set up";
}

async function startAgent(url: string, body: Record<string, unknown>): Promise<string> {
  const made = await call<{ id: string }>("POST", url, body);
  localStorage.setItem(LAST_MODEL, String(body.model));
  return href("runs", "agents", made.id);
}

interface FormProps {
  action: string;
  /** Gives the address of the run. */
  start: () => Promise<string>;
  more: ComponentChildren;
  children: ComponentChildren;
}

function Form({ action, start, more, children }: FormProps): VNode {
  const task = useTask();
  function submit(event: Event): void {
    event.preventDefault();
    if (!task.busy) void task.start(async () => go(await start()));
  }
  return (
    <form class="card stack" onSubmit={submit} onInput={task.dismiss}>
      {children}
      <Fold summary={<strong>More options</strong>}>
        <div class="stack">{more}</div>
      </Fold>
      <Alert title="It was not started." text={task.error} />
      <div>
        <Button kind="primary" icon="play" disabled={task.busy}>
          {action}
        </Button>
      </div>
    </form>
  );
}

function inFolder(file: File): string {
  return file.webkitRelativePath.replace(/^[^/]*\//, "");
}

/** A browser does not tell a file's mode, so a script is known by its first line. */
async function uploaded(file: File): Promise<object> {
  const content = await base64(file);
  const executable = atob(content.slice(0, 4)).startsWith("#!");
  return { path: inFolder(file), content, encoding: "base64", executable };
}

function RepairForm({ models }: { models: Models }): VNode {
  const { given, field } = useFields({ model: models.default ?? SEARCH });
  const [files, setFiles] = useState<File[]>([]);
  const attempts = useAttempts();
  const described = files.some((file) => inFolder(file) === "repair.yaml");

  async function start(): Promise<string> {
    if (!files.length) throw new Refusal(400, "choose the folder that holds the code");
    if (sizeOf(files) > FOLDER_MAX)
      throw new Refusal(
        413,
        `a browser sends ${bytes(FOLDER_MAX)} at most: use bothy repair for more`,
      );
    const body = {
      ...given,
      ...attempts.given,
      background: true,
      files: await Promise.all(files.map(uploaded)),
    };
    return href("runs", "repairs", (await call<{ id: string }>("POST", "/v1/repairs", body)).id);
  }

  const more = (
    <>
      {field("setup", "Set-up command", { hint: "Otherwise it is inferred, and cached." })}
      {attempts.field}
      {field("instructions", "Advice for a model", { rows: 2 })}
    </>
  );
  return (
    <Form action="Start the repair" start={start} more={more}>
      <label class="folder chooser">
        <Icon name="box" />
        <strong>{files[0]?.webkitRelativePath.split("/")[0] ?? "Choose a folder"}</strong>
        <span class="hint">
          {files.length
            ? `${count(files.length, "file")}, ${bytes(sizeOf(files))}`
            : "All of it is sent, but for .git, .env files and installed packages."}
        </span>
        <input
          class="unseen"
          type="file"
          ref={(input) => input?.setAttribute("webkitdirectory", "")}
          onChange={({ currentTarget: input }) =>
            setFiles([...(input.files ?? [])].filter((file) => !NEVER_SENT.test(inFolder(file))))
          }
        />
      </label>
      {field("test", "Test command", {
        required: files.length > 0 && !described,
        placeholder: described ? "" : "npm test",
        hint: described
          ? "Leave it empty, and the folder’s repair.yaml says what must pass."
          : "It fails now, and must pass.",
      })}
      {field("model", "Proposer", {
        hint: `${SEARCH} tries small edits, and needs no model. ${reachable(models)}.`,
      })}
    </Form>
  );
}

function ImproveForm({ models }: { models: Models }): VNode {
  const { given, field, model, name } = useAgentFields(models);
  const [push, setPush] = useState(false);
  const attempts = useAttempts();
  const more = (
    <>
      {name}
      {field("ref", "Branch, tag or commit")}
      {field("setup", "Set-up command", { hint: "Otherwise it is inferred, and cached." })}
      {attempts.field}
      {field("serve", "Preview command", { hint: "It serves the site on $PORT." })}
      <Tick checked={push} onChange={setPush}>
        Push a change that passes to a new branch
      </Tick>
    </>
  );
  const start = () =>
    startAgent("/api/improve", { ...given, ...attempts.given, push, background: true });
  return (
    <Form action="Start improving" start={start} more={more}>
      {field("repo", "Repository", { required: true, placeholder: "https://example.com/app.git" })}
      {field("goal", "Goal", {
        required: true,
        rows: 4,
        placeholder: "Add a --quiet flag, with a test",
      })}
      {field("verify", "Check command", {
        hint: "It must pass. Leave it empty for the project’s own tests, lint and build.",
      })}
      {model}
    </Form>
  );
}

function BuildForm({ models }: { models: Models }): VNode {
  const { given, field, model, name } = useAgentFields(models);
  const [starter, setStarter] = useState("vite");
  const [browser, setBrowser] = useState(true);
  const [files, setFiles] = useState<File[]>([]);
  const starters = [
    { value: "vite", text: "Vite, with an API on Node" },
    { value: "python", text: "Plain pages, with an API in Python" },
  ];
  const more = (
    <>
      {name}
      <Tick checked={browser} onChange={setBrowser}>
        Check its pages in a real browser
      </Tick>
    </>
  );
  const start = async () =>
    startAgent("/v1/builds", { ...given, starter, browser, attachments: await attachments(files) });
  return (
    <Form action="Start building" start={start} more={more}>
      <div class="stack tight">
        {field("description", "Description", {
          required: true,
          rows: 5,
          placeholder: "A shopping list that a household shares, grouped by shop",
        })}
        <Attach files={files} onChange={setFiles} />
      </div>
      <Select label="Starter" options={starters} value={starter} onChange={setStarter} />
      {model}
    </Form>
  );
}

function ChatForm({ models }: { models: Models }): VNode {
  const { given, field, model, name } = useAgentFields(models);
  const services = useGet<{ services: { kind: string }[] }>("/v1/services").data?.services;
  const served = services?.some(({ kind }) => kind === "openai" || kind === "anthropic");
  const [chosen, setChosen] = useState<boolean>();
  const [asks, setAsks] = useState("never");
  const [files, setFiles] = useState<File[]>([]);
  const delegates = chosen ?? served ?? false;
  const policies = Object.entries(POLICIES).map(([value, { text }]) => ({ value, text }));

  async function start(): Promise<string> {
    const message = { text: given.message, attachments: await attachments(files) };
    return startAgent("/v1/agents", { ...given, ...POLICIES[asks]?.spec, delegates, message });
  }

  const more = (
    <>
      {name}
      {field("ref", "Branch, tag or commit")}
      {field("system", "System prompt", { rows: 3 })}
    </>
  );
  return (
    <Form action="Start the chat" start={start} more={more}>
      <div class="stack tight">
        {field("message", "Message", { required: true, rows: 4 })}
        <Attach files={files} onChange={setFiles} />
      </div>
      {field("repo", "Repository", { hint: "Leave it empty for an empty workspace." })}
      {model}
      <Select label="Ask me before" options={policies} value={asks} onChange={setAsks} />
      <Tick checked={delegates} onChange={setChosen} role="switch">
        Let it delegate to Claude Code, Codex and opencode
      </Tick>
      {delegates && served === false && (
        <Notice
          tone="warn"
          title="Delegations will fail."
          text="The server’s settings need a service of the kind openai or anthropic."
        />
      )}
    </Form>
  );
}

function NoModel({ providers }: Models): VNode {
  const needs = new Set(providers.map((it) => it.needs.map((name) => `${name}=…`).join(" ")));
  return (
    <Empty
      icon="key"
      title="This server has no model set up"
      command={[...needs].join("\n")}
      action={<a href={href("runs", "new", "repair")}>A repair needs no model</a>}
    >
      Set one of the lines below where the server runs, and start it again. For a model of your own,
      set <code>OPENAI_BASE_URL</code> instead. <code>BOTHY_MODEL</code> names the default.
    </Empty>
  );
}

const FORMS: Record<string, (props: { models: Models }) => VNode> = {
  repair: RepairForm,
  improve: ImproveForm,
  build: BuildForm,
  chat: ChatForm,
};

export function NewRun({ kind, title, pitch, command }: Kind): VNode {
  const load = useGet<Models>("/v1/models");
  const Fields = FORMS[kind] ?? ChatForm;
  return (
    <div class="new-run">
      <Page title={title} lead={pitch} back={BACK}>
        <Loaded load={load} what="the server’s models">
          {(models) =>
            kind === "repair" || models.providers.some(({ ready }) => ready) ? (
              <>
                <Fields models={models} />
                <p class="hint">
                  From a terminal: <code>{command}</code>
                </p>
              </>
            ) : (
              <NoModel {...models} />
            )
          }
        </Loaded>
      </Page>
    </div>
  );
}
