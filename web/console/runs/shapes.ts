/** What the API says of agents and repairs: see docs/agents.md and docs/repair.md. */
import type { Judged } from "../../ui/testimony";

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cached_tokens?: number;
}

export interface Totals extends Usage {
  steps: number;
  cpu_ms: number;
  memory_mb_s: number;
}

export interface Agent {
  id: string;
  name: string | null;
  title: string | null;
  kind: string;
  state: "idle" | "working" | "waiting";
  last_status: string | null;
  parent: string | null;
  sandbox: string | null;
  spec?: { model?: string; program?: string; repo?: string; ref?: string };
  totals: Totals;
  turns: number;
  events: number;
  created_at: string;
}

export interface Check {
  command: string;
  passed: boolean;
  passed_before: boolean | null;
  exit_code: number | null;
  timed_out: boolean;
  ms: number;
  output: string;
}

export interface AppError {
  source: string;
  message: string;
  detail?: string | null;
}

export interface Changes {
  diff?: string;
  diff_truncated?: boolean;
}

/** The results of every kind and every stage in one, since each has only some of these. */
export interface Result extends Changes {
  changes?: unknown[];
  preview_url?: string | null;
  unchecked?: string[];
  // An improvement's.
  status?: string;
  message?: string;
  summary?: string;
  verified?: boolean;
  checks?: Check[];
  baseline?: Check[];
  results?: Check[];
  setup_error?: string;
  notes?: string[];
  pushed?: { branch: string; commit: string } | null;
  // A build's.
  health?: "healthy" | "unhealthy" | "unknown";
  errors?: AppError[];
  checked?: string[];
  // A delegate's.
  model?: string;
  usage?: Usage | null;
}

export interface Outcome {
  turn: number;
  status: string;
  text: string;
  error?: string;
  result?: Result;
  totals: Totals;
}

export interface Attachment {
  name: string;
  data?: string;
}

export type Part = { type: "text"; text: string } | { type: "image"; data: string };

export interface Call {
  call: string;
  tool: string;
  arguments: Record<string, unknown> | null;
}

export interface ToolResult {
  content: Part[];
  failed: boolean;
  exit_code?: number | null;
  interrupted?: boolean;
  ms?: number;
  cpu_ms?: number;
}

export interface ChildName {
  agent: string;
  name: string | null;
}

type Union<Types, Common> = {
  [Type in keyof Types]: { number: number; type: Type; data: Types[Type] & Common };
}[keyof Types];

interface AgentEvents {
  message: { text: string; attachments?: Attachment[] };
  turn_started: { model: string | null };
  turn_ended: Outcome;
  stage_started: { stage: string };
  stage: { stage: string; result?: Result | null; error?: string; ms: number };
  progress: { message: string };
  prompt: { text: string };
  text: { text: string };
  reply: { model: string; message: { text?: string | null }; usage: Usage; ms: number };
  retrying: { why: string };
  approval_asked: Call;
  approval: { call: string; allow: boolean; reason?: string | null };
  tool_started: Call;
  tool_result: Omit<Call, "arguments"> & ToolResult;
  checkpoint: { id: string };
  checkpoint_failed: { error: string };
  recovered: { text: string };
  compacted: { summary: string };
  halted: { error: string };
  warning: { why: string };
  program_error: { why: string };
  stderr: { text: string };
  child: ChildName & { event: AgentEvent };
  rewound: { to: number };
  cleared: object;
}

export type AgentEvent = Union<AgentEvents, { turn: number; time: number; runtime: string }>;

export interface Score {
  passed: number;
  total: number;
}

export interface Evaluation {
  public: Score | null;
  hidden: Score | null;
  failures: { call: string; expected: string; actual: string }[];
  output: string;
}

export interface Attempt extends Evaluation, Omit<Judged, "hidden"> {
  number: number;
  candidate: number;
  patch: string | null;
}

export interface RepairReport {
  status: string;
  message: string;
  model?: string;
  patch: string | null;
  verified: boolean;
  public: Score | null;
  hidden: Score | null;
  attempts: Attempt[];
  judge?: { caveats: string[] };
  tokens?: { input: number; output: number };
  elapsed_ms?: number;
}

export interface Repair {
  id: string;
  state: "running" | "finished" | "stopped" | "interrupted";
  status: string | null;
  message: string | null;
  model: string | null;
  created_at: string;
}

export type RepairEvent = Union<
  {
    progress: { message: string };
    baseline: Evaluation;
    judged: Attempt;
    truncated: object;
    report: RepairReport;
    interrupted: { message: string };
  },
  object
>;

export interface Models {
  default: string | null;
  providers: { prefix: string; ready: boolean; needs: string[] }[];
}
