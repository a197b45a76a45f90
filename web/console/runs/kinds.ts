import type { IconName } from "../../ui/icons";

export interface Kind {
  kind: string;
  name: string;
  icon: IconName;
  /** Its form's heading. */
  title: string;
  pitch: string;
  command: string;
}

/** Those that a person can start here. */
export const KINDS: Kind[] = [
  {
    kind: "repair",
    name: "Repair",
    icon: "wrench",
    title: "Repair failing code",
    pitch:
      "Get a patch that passes the tests, and checks that its author never saw. Needs no model.",
    command: 'bothy repair . --test "npm test"',
  },
  {
    kind: "improve",
    name: "Improve",
    icon: "fork",
    title: "Improve a repository",
    pitch: "Give a goal. An agent makes the change, and bothy checks it on a fresh clone.",
    command: 'bothy improve . --goal "Add a --quiet flag"',
  },
  {
    kind: "build",
    name: "Build",
    icon: "box",
    title: "Build an app",
    pitch:
      "Describe a web app. It is written, run and mended until it is healthy, behind a preview.",
    command: "bothy build 'A shared shopping list'",
  },
  {
    kind: "chat",
    name: "Chat",
    icon: "chat",
    title: "Chat with an orchestrator",
    pitch: "Work with an agent that has a sandbox, and can hand tasks to coding programs.",
    command: "bothy agent create dev && bothy agent send dev 'Hello'",
  },
];

export function kindName(kind: string): string {
  return kind.charAt(0).toUpperCase() + kind.slice(1);
}
