import assert from "node:assert/strict";
import { test } from "node:test";
import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";
import { create } from "./e2b_support.mjs";

const box = await create({ envs: { BOTHY_IPYTHON: "0" } }, Sandbox);

test("output, results and errors reach their handlers", async () => {
  const seen = [];
  const done = await box.runCode("import os\nprint(os.environ['A'])\ndisplay('€' * 99999)\n1 / 0", {
    envs: { A: "é" },
    onStdout: ({ line }) => seen.push(line),
    onResult: ({ text }) => seen.push(text),
    onError: ({ name }) => seen.push(name),
  });
  assert.deepEqual(seen, ["é\n", "€".repeat(99999), "ZeroDivisionError"]);
  assert.deepEqual([done.executionCount, done.error.value], [1, "division by zero"]);
  assert.equal((await box.runCode("const n: number = 2; n * 2", { language: "ts" })).text, "4");
});

test("a timeout interrupts and keeps the context", async () => {
  await box.runCode("k = 5");
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 300 }), TimeoutError);
  assert.equal((await box.runCode("k")).text, "5");
});

test("a context is listed, restarted and removed", async () => {
  const context = await box.createCodeContext({ language: "bash", cwd: "/tmp" });
  const listed = await box.listCodeContexts();
  assert.deepEqual(
    listed.find(({ id }) => id === context.id),
    { id: context.id, language: "bash", cwd: "/tmp" },
  );
  await box.runCode("k=1", { context });
  await box.restartCodeContext(context);
  assert.deepEqual((await box.runCode("echo [$k]", { context })).logs.stdout, ["[]\n"]);
  await box.removeCodeContext(context);
  // After a refusal the SDK leaves its timer running, which would hold this process for a minute.
  await assert.rejects(box.runCode("", { context, requestTimeoutMs: 0 }), NotFoundError);
});

test("each new JavaScript context starts empty", async () => {
  for (let i = 0; i < 20; i++) {
    const context = await box.createCodeContext({ language: "javascript" });
    assert.equal((await box.runCode("'value' in globalThis", { context })).text, "false");
    assert.equal((await box.runCode("const value = 2; value", { context })).text, "2");
    await box.removeCodeContext(context);
  }
});
