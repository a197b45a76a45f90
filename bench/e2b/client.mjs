// For each line of input, prints the milliseconds from a create to its first result.
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";

for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  const sandbox = await Sandbox.create();
  await sandbox.commands.run("true");
  const elapsed = performance.now() - start;
  await sandbox.kill();
  console.log(elapsed);
}
