// Commands, terminals and the git helpers, through E2B's JavaScript SDK.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as e2b from "e2b";
import { create, eventually } from "./e2b_support.mjs";

const box = await create({ envs: { A: "box", B: "box" } });
const { commands, pty, git } = box;
const out = async (command, options) => (await commands.run(command, options)).stdout;
const start = (command, options) => commands.run(command, { background: true, ...options });
const exit = (exitCode, rest) => ({ name: "CommandExitError", exitCode, ...rest });

test("results, users, directories and variables", async () => {
  const pieces = [];
  const result = await commands.run("echo $A $B $USER $PWD; echo é >&2", {
    envs: { B: "call" },
    user: "root",
    cwd: "/tmp",
    onStdout: (piece) => pieces.push(piece),
  });
  const stdout = "box call root /tmp\n";
  assert.deepEqual(result, { exitCode: 0, error: undefined, stdout, stderr: "é\n" });
  assert.deepEqual(pieces, [stdout]);
  assert.equal(await out("yes € | head -500000"), "€\n".repeat(500000));
  await assert.rejects(out("echo a; exit 3"), exit(3, { stdout: "a\n", error: "exit status 3" }));
  await assert.rejects(out("true", { cwd: "/missing" }), e2b.InvalidArgumentError);
  await assert.rejects(out("true", { user: "stranger" }), e2b.AuthenticationError);
});

test("list and kill", async () => {
  const handle = await start("sleep 600", { envs: { X: "1" }, cwd: "/tmp", timeoutMs: 0 });
  const { pid } = handle;
  assert.deepEqual(await commands.list(), [
    { pid, cmd: "/bin/bash", args: ["-l", "-c", "sleep 600"], envs: { X: "1" }, cwd: "/tmp" },
  ]);
  assert.equal(await commands.kill(pid), true);
  await assert.rejects(out(`kill -0 ${pid}`), exit(1));
  await assert.rejects(handle.wait(), exit(-1, { error: "signal: killed" }));
  assert.equal(await handle.kill(), false);
});

test("stdin, and following again", async () => {
  const first = await start("cat", { stdin: true });
  await first.disconnect();
  const followers = [await commands.connect(first.pid), await commands.connect(first.pid)];
  for (const data of ["é", "", new Uint8Array([10])]) await commands.sendStdin(first.pid, data);
  await commands.closeStdin(first.pid);
  for (const each of followers) assert.equal((await each.wait()).stdout, "é\n");
  await assert.rejects(commands.sendStdin(first.pid, "x"), e2b.NotFoundError);
  await assert.rejects(commands.connect(999999), e2b.NotFoundError);
});

test("a deadline kills", async () => {
  await assert.rejects(out("sleep 600", { timeoutMs: 100 }), e2b.TimeoutError);
  await eventually(async () => (await commands.list()).length === 0);
});

test("killing the sandbox is no exit", async () => {
  const doomed = await create();
  const handle = await doomed.commands.run("sleep 600", { background: true });
  await doomed.kill();
  await assert.rejects(
    handle.wait(),
    (error) => error instanceof e2b.TimeoutError && /killed/.test(error.message),
  );
});

test("terminals", async () => {
  let seen = "";
  const onData = (data) => {
    seen += Buffer.from(data);
  };
  const first = await pty.create({ cols: 70, rows: 20, onData });
  await pty.sendInput(first.pid, Buffer.from('echo "[$A $(tput cols)]"\n'));
  await eventually(() => seen.includes("[box 70]\r\n"));
  await first.disconnect();
  await pty.resize(first.pid, { cols: 100, rows: 30 });
  const again = await pty.connect(first.pid, { onData });
  await pty.sendInput(first.pid, Buffer.from('echo "[$(stty size)]"; exit 2\n'));
  await assert.rejects(again.wait(), exit(2));
  assert.match(seen, /\[30 100\]\r\n/);
  const other = await pty.create({ cols: 80, rows: 24, onData });
  assert.deepEqual([await pty.kill(other.pid), await pty.kill(other.pid)], [true, false]);
});

test("git", async () => {
  const url = "git://127.0.0.1:9418/origin.git";
  await git.init("/tmp/origin.git", { bare: true, initialBranch: "main" });
  const flags = "--verbose --export-all --enable=receive-pack --listen=127.0.0.1 --base-path=/tmp";
  const daemon = await start(`git daemon ${flags} 2>/tmp/log`);
  await out("until grep -qs Ready /tmp/log; do sleep 0.01; done");
  await git.configureUser("Ann", "ann@example.com");
  await git.setConfig("x.y", "z");
  assert.deepEqual([await git.getConfig("x.y"), await git.getConfig("x.n")], ["z", undefined]);
  await git.init("a", { initialBranch: "main" });
  await out("echo 1 >a/f");
  await git.add("a");
  assert.equal((await git.status("a")).stagedCount, 1);
  await git.commit("a", "one");
  await git.remoteAdd("a", "origin", url);
  assert.equal(await git.remoteGet("a", "origin"), url);
  await assert.rejects(git.pull("a"), e2b.GitUpstreamError);
  await git.push("a", { remote: "origin", branch: "main" });
  await git.clone(url, { path: "b" });
  await git.commit("a", "two", { allowEmpty: true });
  await git.push("a");
  await git.pull("b");
  await git.createBranch("b", "side");
  assert.equal(await out("git log --format=%an:%s; rm f", { cwd: "b" }), "Ann:two\nAnn:one\n");
  await git.restore("b", { paths: ["f"] });
  await git.reset("b", { mode: "soft", target: "HEAD~" });
  assert.equal(await out("git log --format=%s; cat f", { cwd: "b" }), "one\n1\n");
  await git.checkoutBranch("b", "main");
  await git.deleteBranch("b", "side");
  assert.deepEqual(await git.branches("b"), { branches: ["main"], currentBranch: "main" });
  await git.dangerouslyAuthenticate({ username: "ann", password: "pw", host: "git.example" });
  assert.equal(await out("cat .git-credentials"), "https://ann:pw@git.example\n");
  assert.equal(await daemon.kill(), true);
});
