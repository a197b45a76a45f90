import type { VNode } from "preact";
import { Notice, Panel } from "../ui/blocks";
import { Button, Field, Segments, Tick } from "../ui/controls";
import { Editor } from "../ui/editor";
import type { Session } from "./session";
import { ORACLES } from "./wording";

const INSTRUCTIONS_LENGTH_MAX = 8192;

/** A line that ends no sentence runs on, unless the next is indented or starts a list's item. */
function promises(contract: string): string[] {
  return contract
    .trim()
    .replace(/([.!?])\n(?=\S)/g, "$1\n\n")
    .split(/\n{2,}/)
    .map((promise) => promise.replace(/\n(?![\s*-]|\d+\.)/g, " "));
}

export function Choose({ session }: { session: Session }): VNode {
  const { app, workspace } = session;
  const picker = (
    <Segments
      label="App"
      options={workspace.apps.map(({ id, title }) => ({ value: id, text: title }))}
      value={app.id}
      onChange={(id) => session.choose(id)}
    />
  );
  return (
    <Panel id="choose" numeral={1} title="Choose" actions={picker}>
      <div class="stack tight">
        <h3 class="caption">The contract</h3>
        <ul class="prose contract">
          {promises(app.contract).map((promise) => (
            <li key={promise}>{promise}</li>
          ))}
        </ul>
        <p class="hint">{ORACLES[app.oracle]}</p>
      </div>
    </Panel>
  );
}

export function Edit({ session }: { session: Session }): VNode {
  const { outbox } = session;
  const saving = outbox.error ? "Not saved" : outbox.empty ? "Saved" : "Saving…";
  return (
    <Panel id="edit" numeral={2} title="Edit" actions={<p class="hint">{saving}</p>}>
      <Module session={session} />
      <Policy session={session} />
    </Panel>
  );
}

function Module({ session }: { session: Session }): VNode {
  const { app, replaced } = session;
  return (
    <div class="stack tight">
      <div class="frame">
        <div class="row apart">
          <code>{app.path}</code>
          <div>
            {replaced?.app === app.id && (
              <Button kind="quiet" onPress={() => session.edit({ module: replaced.module })}>
                Undo
              </Button>
            )}
            <Button
              kind="quiet"
              disabled={app.settings.module === app.starter}
              onPress={() => session.replaceModule(app.starter)}
            >
              Restore the starter
            </Button>
          </div>
        </div>
        <Editor
          key={app.id}
          path={app.path}
          value={app.settings.module}
          onChange={(module) => session.edit({ module })}
          describedBy="editor-keys"
        />
      </div>
      <p class="hint" id="editor-keys">
        <kbd>Ctrl</kbd> or <kbd>Cmd</kbd> + <kbd>Enter</kbd> runs. <kbd>Esc</kbd>, then{" "}
        <kbd>Tab</kbd>, leaves the editor.
      </p>
    </div>
  );
}

function Policy({ session }: { session: Session }): VNode {
  const { settings, max_attempts } = session.app;
  const { model } = session.workspace;
  const choices = Array.from({ length: max_attempts }, (_, i) => ({
    value: i + 1,
    text: `${i + 1}`,
  }));
  return (
    <div class="stack policy">
      <div class="row apart">
        <Tick
          role="switch"
          checked={settings.repair}
          onChange={(repair) => session.edit({ repair })}
        >
          Repair if checks fail
        </Tick>
        <div class="row">
          <span class="label">Attempts</span>
          <Segments
            label="Attempts"
            options={choices}
            value={settings.attempts}
            onChange={(attempts) => session.edit({ attempts })}
          />
        </div>
      </div>
      <Field
        label="Instructions"
        hint={
          model
            ? `${model} reads these, with the contract, your code and the public failures.`
            : undefined
        }
        rows={2}
        maxLength={INSTRUCTIONS_LENGTH_MAX}
        value={settings.instructions}
        onChange={(instructions) => session.edit({ instructions })}
      />
      {!model && (
        <Notice
          tone="plain"
          title="No model is set, so the built-in search proposes."
          text="It tries small edits against the public checks. Instructions need a model: yours are saved, but the search does not read them."
        />
      )}
    </div>
  );
}
