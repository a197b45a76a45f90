// E2B's control plane, through its JavaScript SDK. Run by test_e2b_sandboxes.py.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_TRAFFIC, AuthenticationError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";
import { create } from "./e2b_support.mjs";

const sh = async (box, script) => (await box.commands.run(script)).stdout.trim();

test("a life", async () => {
  const box = await create({ timeoutMs: 100_000, metadata: { k: "v" } });
  const info = await box.getInfo();
  assert.deepEqual([info.templateId, info.state, info.metadata], ["base", "running", { k: "v" }]);
  assert.equal(info.endAt - info.startedAt, 100_000);
  await box.setTimeout(500_000);
  assert.ok((await Sandbox.getInfo(box.sandboxId)).endAt - info.startedAt >= 500_000);
  assert.equal((await box.getMetrics())[0].memTotal, info.memoryMB * 2 ** 20);
  assert.match(box.getHost(80), new RegExp(`^80-${box.sandboxId}\\.localhost:\\d+$`));

  const cut = assert.rejects(
    (await box.commands.run("sleep 100", { background: true })).wait(),
    TimeoutError,
  );
  assert.deepEqual(
    [await box.kill(), await box.isRunning(), await box.kill()],
    [true, false, false],
  );
  await cut;
  await assert.rejects(Sandbox.connect(box.sandboxId), SandboxNotFoundError);
  await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), AuthenticationError);
});

test("pause and list", async () => {
  const metadata = { "a b&": "é=+ %20" };
  const [a, b] = [await create({ metadata }), await create({ metadata })];
  const pid = await sh(a, "sleep 100 >/dev/null 2>&1 & echo $!");
  assert.deepEqual(
    [await a.pause(), await a.betaPause(), await a.isRunning()],
    [true, false, false],
  );
  const ids = async (pages) => (await pages.nextItems()).map((each) => each.sandboxId);
  assert.deepEqual(await ids(Sandbox.list({ query: { metadata, state: ["paused"] } })), [
    a.sandboxId,
  ]);
  const pages = Sandbox.list({ query: { metadata, state: ["running", "paused"] }, limit: 1 });
  assert.deepEqual(
    [await ids(pages), await ids(pages), pages.hasNext],
    [[b.sandboxId], [a.sandboxId], false],
  );
  await a.connect();
  assert.equal(await sh(a, `cat /proc/${pid}/comm`), "sleep");
});

test("snapshots, forks and rules", async () => {
  const box = await create({ allowInternetAccess: false });
  await sh(box, "echo one > f");
  const snapshot = await box.createSnapshot({ name: "js" });
  assert.deepEqual(await box.listSnapshots().nextItems(), [snapshot]);
  const copies = [await Sandbox.create(snapshot.snapshotId), ...(await box.fork())];
  for (const copy of copies) {
    assert.deepEqual(
      [await sh(copy, "cat f"), (await copy.getInfo()).allowInternetAccess],
      ["one", false],
    );
    await copy.kill();
  }
  await box.updateNetwork({ allowOut: ["a.test"], denyOut: [ALL_TRAFFIC] });
  const { network } = await box.getInfo();
  assert.deepEqual([network.allowOut, network.denyOut], [["a.test"], [ALL_TRAFFIC]]);
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), false);
});
