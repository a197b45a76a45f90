/** What the page says about the state of things. */
import type { Message } from "../ui/blocks";
import { sentence } from "../ui/text";
import type { App, Ending, Workspace } from "./api";
import type { Run } from "./session";

const STILL = "You can still read, edit and download.";

/** Why no run can start, if none can. */
export function obstacle(workspace: Workspace, running: boolean): Message | null {
  const { sandboxes, event, runs } = workspace;
  const warn = (title: string, text: string): Message => ({ tone: "warn", title, text });
  if (!sandboxes.ok)
    return warn(
      "Read-and-edit mode: sandboxes cannot start on this server.",
      `${sentence(sandboxes.reason ?? "")} Nothing will run, and no result will be made up. ${STILL}`,
    );
  if (!event.open) return warn("This event is closed to runs.", STILL);
  if (event.paused) return warn("Your host has paused runs.", STILL);
  if (runs.left <= 0 && !running)
    return warn("You have used all your runs.", `Your host can add more. ${STILL}`);
  return null;
}

export function activity(run: Run): Message {
  const say = (title: string, text?: string): Message => ({ tone: "plain", title, text });
  if (run.stopping) return say("Stopping…");
  if (run.attempt > run.attempts.length)
    return say(`Attempt ${run.attempt}.`, "Waiting for a proposal, and then for the judge…");
  if (run.started) return say("Running…", run.baseline ? "" : "The baseline comes first.");
  if (run.position === null) return say("Starting…");
  return say(`You are number ${run.position} in the queue.`, "Waiting costs no run.");
}

/** `independent` is whether the app has such checks. */
export function conclusion({ status, message }: Ending, independent: boolean): Message {
  const doubt = "This app has no independent checks, so nothing confirms it.";
  const passes = (title: string, text: string): Message =>
    independent ? { tone: "good", title, text } : { tone: "warn", title, text: doubt };
  switch (status) {
    case "passing":
      return passes("Every check passes.", "There is nothing to repair.");
    case "repaired":
      return passes("A patch was accepted.", "It passes the public and the independent checks.");
    case "failing":
      return { tone: "bad", title: "Some checks fail.", text: "Repair was off for this run." };
    case "unrepaired":
      return { tone: "bad", title: "Not repaired.", text: sentence(message) };
    case "stopped":
      return { tone: "warn", title: "Stopped.", text: "The last completed evaluation is kept." };
    case "error":
      return { tone: "bad", title: "The run did not finish.", text: sentence(message) };
  }
}

export const ORACLES: Record<App["oracle"], string> = {
  function: "Each check calls the function. Expected values never enter the sandbox.",
  command: "Each check runs the program. Expected output never enters the sandbox.",
  tests: "The app’s own tests judge it. They run beside the code, so a pass is weaker evidence.",
};

export const GLOSSARY: [term: string, meaning: string][] = [
  ["Baseline", "Your code as it stands, before any patch."],
  ["Public checks", "Examples that you and the proposer can both read."],
  ["Independent checks", "More of the same contract, kept from you both. Only a score comes back."],
  ["Proposer", "Whatever writes the patch: a model, or the built-in search."],
  ["Judge", "It runs each patch in a fresh sandbox, and takes nobody’s word."],
];
