// For the files of node:test cases that run_node_tests() in e2b_support.py runs.
import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "e2b";

const made = [];
after(() => Promise.all(made.map((sandbox) => sandbox.kill())));

/** A sandbox that is killed when the file's tests are over. `kind` may be the interpreter's. */
export async function create(options = {}, kind = Sandbox) {
  const sandbox = await kind.create(options);
  made.push(sandbox);
  return sandbox;
}

export async function eventually(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "it never happened");
    await sleep(20);
  }
}
