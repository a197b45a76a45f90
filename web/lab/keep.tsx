/** The downloads, the recovery pass, and signing out. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Alert, Panel } from "../ui/blocks";
import { Button } from "../ui/controls";
import { useTask } from "../ui/task";
import { clock, day } from "../ui/text";
import { call } from "./api";
import type { Session } from "./session";

export function Keep({ session }: { session: Session }): VNode {
  const { pass, participant } = session.workspace;
  const [news, setNews] = useState("");
  const [leaving, setLeaving] = useState(false);
  const task = useTask();

  const act = (work: () => Promise<string>) => () =>
    task.start(async () => {
      setNews("");
      const done = await work();
      await session.refresh();
      setNews(done);
    });
  const download = (method: string, path: string) =>
    act(async () => `Downloaded ${await session.download(method, path)}.`);
  const revoke = act(async () => {
    await call("DELETE", "pass");
    return "The pass is revoked. Browsers that are signed in stay so until their time is up.";
  });
  const leave = () => (pass || leaving ? task.start(() => session.leave()) : setLeaving(true));

  const files = [
    ["My results", "results", "Each app’s last run: its checks, output and patches."],
    ["My settings", "settings", "Your code, instructions and attempts, for each app."],
    [
      "My repair service",
      `service?app=${encodeURIComponent(session.app.id)}`,
      `All of bothy’s source, with your ${session.app.path} and settings as its defaults. Start it with scripts/start.`,
    ],
  ];
  return (
    <Panel
      id="keep"
      title="Keep your work"
      actions={
        <p class="hint" role="status">
          {news}
        </p>
      }
    >
      <Alert title="That did not work." text={task.error} />
      <div class="keepsakes">
        {files.map(([title, path, about]) => (
          <div key={title}>
            <Button
              icon="download"
              disabled={task.busy}
              onPress={download("GET", `downloads/${path}`)}
            >
              {title}
            </Button>
            <p class="hint">{about}</p>
          </div>
        ))}
        <div class="pass">
          <div class="row">
            <Button icon="download" disabled={task.busy} onPress={download("POST", "pass")}>
              {pass ? "New recovery pass" : "Recovery pass"}
            </Button>
            {pass && (
              <Button kind="quiet" disabled={task.busy} onPress={revoke}>
                Revoke
              </Button>
            )}
          </div>
          <p class="hint">
            {pass
              ? `Yours works until ${day(pass.expires_at)}. A new one cancels it.`
              : "Reopens this workspace in any browser for 90 days."}{" "}
            Keep it private: whoever has it is you.
          </p>
        </div>
      </div>
      <div class="row apart identity">
        <p class="hint" aria-live="polite">
          {leaving && !pass
            ? "You have no recovery pass. If you sign out, this workspace cannot be reopened."
            : `You are participant ${participant.number}${participant.name && `, ${participant.name}`}, signed in until ${clock(participant.signed_in_until)}.`}
        </p>
        <Button kind="quiet" disabled={task.busy} onPress={leave}>
          {leaving && !pass ? "Sign out anyway" : "Sign out"}
        </Button>
      </div>
    </Panel>
  );
}
