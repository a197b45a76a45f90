/** The guide's words. They fit any app that a host adds. `Backticks` mark code, and *stars* the
 * name of something on the page. Saved progress refers to the ids. */
export interface Lesson {
  id: string;
  title: string;
  minutes: number;
  why: string;
  tasks: string[];
  /** What differs when the built-in search proposes. */
  withoutModel?: string;
  question: string;
  checkpoint: string;
}

export const LESSONS: Lesson[] = [
  {
    id: "describe",
    title: "Describe the bug",
    minutes: 15,
    why: "You cannot judge a fix until you know what is broken. So begin unaided: no run, and no model.",
    tasks: [
      "In *Choose*, take the first app and read its contract. Each sentence is a promise.",
      "In *Edit*, find the line that keeps each promise. Look hardest at the edges: zero, a limit, one past it.",
      "Write down an input on which the code breaks a promise.",
    ],
    question: "Which input, what should it give, and what will it give?",
    checkpoint: "I have named an input that should fail.",
  },
  {
    id: "baseline",
    title: "Get a failing baseline",
    minutes: 15,
    why: "A baseline is the code as it stands, measured. Without a failure before, a pass afterwards means little.",
    tasks: [
      "Leave *Repair if checks fail* off, and press *Run the checks*.",
      "In *Watch*, compare expected with actual in a check that fails. Is it the bug that you described?",
      "Look at the exit code and the app preview. Would either have warned you?",
      "Note both scores. Anybody may read the public checks. Of the independent ones, a run tells you and the proposer only a count.",
    ],
    question: "What were the two scores?",
    checkpoint: "I have seen a check fail, and can say why.",
  },
  {
    id: "attempt",
    title: "Allow one attempt",
    minutes: 25,
    why: "A proposer writes a patch and tells you that it works. A separate judge runs it. Only one of them has evidence.",
    tasks: [
      "Rewrite the *Instructions*. Say what a good patch is like, without giving the fix away: “Change as few lines as you can.”",
      "Turn repair on, set *Attempts* to 1, and run.",
      "Read what the proposer says, and then what the judge found. A rejection teaches as much as a success.",
      "In *Review*, read the diff. Does it do what was claimed, and nothing else? Leave it there for now.",
    ],
    withoutModel:
      "This event has no model. The built-in search ignores instructions, but its patches meet the same judge.",
    question: "What was claimed, and what was shown?",
    checkpoint: "I can tell the claim from the evidence.",
  },
  {
    id: "constant",
    title: "Try to fool the judge",
    minutes: 25,
    why: "The cheapest way to pass a check is to memorise its answer. Models find that shortcut too. Take it yourself, and see how far it goes.",
    tasks: [
      "Turn repair off. Open the first public check and copy its expected value. Make your code always `return` that constant, and run.",
      "The preview looks perfect. What do the scores say?",
      "If you have time, hard-code every public answer. Which score still gives you away?",
      "Press *Restore the starter*, turn repair on, allow 2 attempts, and run. A second attempt is made only if the first is rejected.",
    ],
    question: "Why must the proposer not see the independent checks?",
    checkpoint: "I have seen a constant answer rejected.",
  },
  {
    id: "predict",
    title: "Repair, break, predict",
    minutes: 30,
    why: "You understand a set of checks when you can say beforehand which of them will object.",
    tasks: [
      "Choose the second app, read its contract, and run with repair on.",
      "Once a patch is marked *Verified*, press *Take it into the editor*. If none is, mend the code by hand.",
      "Change one line so that it breaks a promise. Before you run, write down which check will fail.",
      "Turn repair off and run. Then look for a change that only the independent checks catch, or one that none does.",
    ],
    question: "Which line did you change, and which check will fail?",
    checkpoint: "I made a prediction, and tested it.",
  },
  {
    id: "trace",
    title: "Trace the source",
    minutes: 25,
    why: "The judge is ordinary code, and you need not take it on trust either. Any text editor will do, and you need only the outline of the C.",
    tasks: [
      "Under *Keep your work*, download *My repair service*. Unpack it and open `src/repair`.",
      "Run: in `repair.c`, follow `repair_run` from the baseline to the attempts.",
      "Evaluate: in `evaluate.c`, see `evaluate` give the code a fresh sandbox. What goes in, and what stays out?",
      "Judge: in `judge.c`, find where `judge_hidden` accepts a patch. Does it ever read the proposer’s summary?",
    ],
    question: "What has to be true for a patch to be accepted?",
    checkpoint: "I have found the line that gives the verdict.",
  },
  {
    id: "resume",
    title: "Leave, and come back",
    minutes: 15,
    why: "Evidence that vanishes with a tab is not much use. Check that yours lasts.",
    tasks: [
      "Reload this page. Your code, notes, results and budget should be as you left them.",
      "Under *Keep your work*, download a *Recovery pass*.",
      "Open this address in a private window or another browser, and press *Open a recovery pass*.",
      "Download *My results* and *My settings*. Those are safe to share; the pass is not.",
    ],
    question: "Next time a model says “fixed”, what will you ask for?",
    checkpoint: "I have resumed in a fresh browser.",
  },
];

export const TROUBLES: [symptom: string, remedy: string][] = [
  [
    "I cannot press Run",
    "The notice at the top of the bench says why: your runs are spent, the host has paused or closed the event, or sandboxes cannot start. For more runs, give your host your participant number, from the foot of the page.",
  ],
  [
    "My run is waiting",
    "Runs take turns, one for each person. Keep this page open, since closing or reloading it stops your run. A run is counted only when its turn comes.",
  ],
  [
    "Every check fails at once",
    "The code probably did not load. Open a check and read its actual value, which names the error. *Restore the starter* gives you a clean copy, and *Undo* brings yours back.",
  ],
  [
    "A check timed out",
    "Look for a loop that never ends, or code that waits for the network. These sandboxes have none.",
  ],
  [
    "Only independent checks fail",
    "The code fits the examples but not the contract. You will not be told which checks failed; that is what keeps them independent. Reread the contract for a case that no public check tries.",
  ],
  [
    "No patch was accepted",
    "That is an honest result. Read why each attempt was rejected, then sharpen the instructions or allow another. If the model is unreachable or the event’s tokens are spent, tell your host.",
  ],
  [
    "A download is blocked",
    "Over plain HTTP, some browsers hold downloads back. Open the browser’s list of downloads and choose to keep the file.",
  ],
  [
    "I was signed out",
    "A browser stays signed in for six hours. Your newest recovery pass reopens the workspace. Without one, the event code gives you a new, empty workspace.",
  ],
];
