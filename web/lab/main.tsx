import "../ui/theme.css";
import "../ui/components.css";
import "./bench.css";
import "./entry.css";
import { render } from "preact";
import type { Message } from "../ui/blocks";
import { explain, Refusal } from "../ui/http";
import { call, type Workspace } from "./api";
import { Bench } from "./bench";
import { Entry } from "./entry";
import { Session } from "./session";

const EXPIRED: Message = {
  tone: "warn",
  title: "You have been signed out.",
  text: "Your recovery pass reopens your workspace. The event code starts a new one.",
};

let session: Session | null = null;
let greeting: Message | null = null;

function draw(): void {
  render(
    session ? <Bench session={session} /> : <Entry greeting={greeting} onEntered={enter} />,
    document.getElementById("page") as HTMLElement,
  );
}

/** A screen has replaced the other, so the keyboard and the screen reader start at its top. */
function turnPage(): void {
  draw();
  scrollTo(0, 0);
  document.querySelector("h1")?.focus();
}

function enter(workspace: Workspace): void {
  session = new Session(workspace, draw, (expired) => {
    session = null;
    greeting = expired ? EXPIRED : null;
    turnPage();
  });
  turnPage();
}

addEventListener("keydown", (event) => {
  if (!session || event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) void session.start();
});

document.addEventListener("visibilitychange", () => {
  if (document.hidden) session?.outbox.flush().catch(() => {});
  else void session?.refresh();
});

call("GET", "workspace")
  .then((response) => response.json())
  .then(enter, (error) => {
    if (!(error instanceof Refusal && error.status === 401))
      greeting = { tone: "bad", title: explain(error), text: "Reload to try again." };
    draw();
  });
