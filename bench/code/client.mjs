// For each line read, runs it through E2B's SDK and prints the milliseconds taken and its value.
import { createInterface } from "node:readline";
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
for await (const code of createInterface(process.stdin)) {
  const start = performance.now();
  const { text } = await sandbox.runCode(code);
  console.log(performance.now() - start, text);
}
await sandbox.kill();
