// Drives a server with the published OpenAI Agents client. Run by test_agents_clients.py.
import assert from "node:assert/strict";
import { CloudflareSandboxClient } from "@openai/agents-extensions/sandbox/cloudflare";

const client = new CloudflareSandboxClient({
  workerUrl: process.env.BOTHY_URL,
  apiKey: process.env.BOTHY_API_KEY,
});
const entries = {
  "a b+c.txt": { type: "file", content: "héllo\n" },
  src: { type: "dir", children: { "x.py": { type: "file", content: "print(6 * 7)\n" } } },
};
const outcome = (reply) => [
  Number(reply.match(/exited with code (\d+)/)?.[1]),
  reply.split("Output:\n")[1].trim(),
];
const run = async (session, cmd, more) => outcome(await session.execCommand({ cmd, ...more }));
const read = async (session, path) => Buffer.from(await session.readFile({ path })).toString();

const first = await client.create({
  manifest: { entries, environment: { A: "x y" } },
});
const second = await client.create({ manifest: {} });
try {
  assert.equal(await read(first, "a b+c.txt"), "héllo\n");
  assert.deepEqual(await run(first, "python3 x.py", { workdir: "src" }), [0, "42"]);
  assert.deepEqual(await run(first, 'echo "[$A]"; echo no >&2; exit 3'), [3, "[x y]\nno"]);
  assert.equal(await first.pathExists("missing"), false);
  await first.createEditor().createFile({ type: "create_file", path: "d/new", diff: "+made\n" });
  assert.deepEqual(await run(first, "cat d/new"), [0, "made"]);

  const tty = { tty: true, yieldTimeMs: 30000 };
  assert.deepEqual(await run(first, 'test -t 0 && echo "$A"; exit 4', tty), [4, "x y"]);
  const waiting = await first.execCommand({ cmd: "read n; exit $n", tty: true, yieldTimeMs: 250 });
  const sessionId = Number(waiting.match(/session ID (\d+)/)[1]);
  const typed = await first.writeStdin({ sessionId, chars: "5\n", yieldTimeMs: 30000 });
  assert.deepEqual(outcome(typed), [5, "5"]);

  await run(first, "chmod 750 src/x.py; ln src/x.py hard; ln -s src link");
  await second.hydrateWorkspace(await first.persistWorkspace());
  assert.deepEqual(await run(second, "stat -c %a hard; python3 link/x.py"), [0, "750\n42"]);
  assert.equal(await read(await client.resume(first.state), "a b+c.txt"), "héllo\n");
} finally {
  await Promise.all([first.close(), second.close()]);
}
await assert.rejects(client.resume(first.state), /no longer running/);
console.log("done");
