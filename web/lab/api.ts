/** The shapes of src/api/openapi/lab.yaml. */
import type { Tone } from "../ui/blocks";
import { request } from "../ui/http";

export interface Score {
  passed: number;
  total: number;
}

export interface Check {
  name: string | null;
  call: string;
  expected: string;
  actual: string;
  outcome: string;
  passed: boolean;
}

export interface Preview {
  title: string;
  badge: string | null;
  tone: Tone;
  rows: { label: string; value: string }[];
}

export interface Evaluation {
  public: Score | null;
  hidden: Score | null;
  output: string;
  exit_code: number | null;
  checks: Check[];
  preview: Preview | null;
}

export interface Attempt extends Evaluation {
  number: number;
  verdict: "invalid" | "failed_public" | "failed_hidden" | "accepted";
  reason: string | null;
  summary: string | null;
  patch: string | null;
}

export interface Ending {
  status: "passing" | "failing" | "repaired" | "unrepaired" | "stopped" | "error";
  message: string;
}

export interface Result extends Ending {
  model: string;
  module: string;
  baseline: Evaluation;
  attempts: Attempt[];
  proposal: { attempt: number; patch: string; module: string; verified: boolean } | null;
  tokens?: number;
  elapsed_ms?: number;
  finished_at: string;
}

export interface Settings {
  module: string;
  instructions: string;
  attempts: number;
  repair: boolean;
}

export interface App {
  id: string;
  title: string;
  contract: string;
  oracle: "function" | "command" | "tests";
  path: string;
  starter: string;
  max_attempts: number;
  settings: Settings;
  result: Result | null;
}

export interface Runs {
  budget: number;
  used: number;
  left: number;
}

/** The page's own record, by the ids of the guide's steps. Empty at first. */
export interface Progress {
  version?: 1;
  open?: string;
  done?: Record<string, boolean>;
  notes?: Record<string, string>;
}

export interface Workspace {
  event: { name: string; open: boolean; paused: boolean; closes_at: string | null };
  participant: { number: number; name: string; signed_in_until: string };
  runs: Runs;
  running: boolean;
  sandboxes: { ok: boolean; reason: string | null };
  model: string | null;
  pass: { expires_at: string } | null;
  app: string;
  guide: Progress;
  apps: App[];
}

export type RunEvent =
  | { name: "queued"; data: { position: number } }
  | { name: "started"; data: { runs: Runs } }
  | { name: "progress"; data: { message: string } }
  | { name: "baseline"; data: Evaluation }
  | { name: "attempt"; data: { number: number } }
  | { name: "judged"; data: Attempt }
  | { name: "done"; data: Ending & { runs: Runs; result: Result | null } };

export function call(method: string, path: string, body?: object, tied = false): Promise<Response> {
  return request(method, `/lab/api/${path}`, body, tied);
}

export function appPath(id: string): string {
  return `apps/${encodeURIComponent(id)}`;
}
