// Run by test_e2b_templates.py.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BuildError, Template, Volume, VolumePathNotFoundError, waitForFile } from "e2b";
import { create, eventually } from "./e2b_support.mjs";

test("a template", async () => {
  const template = Template({ fileContextPath: process.env.CONTEXT })
    .fromBaseImage()
    .setWorkdir("/app")
    .copy("src", "/app/lib")
    .copy("src/a.txt", "b.txt")
    .runCmd("cat lib/a.txt b.txt > both")
    .setStartCmd("touch up", waitForFile("up"));
  const built = await Template.build(template, "team/js", { cpuCount: 1, memoryMB: 256 });
  const sandbox = await create({ template: built.templateId });
  assert.equal((await sandbox.commands.run("cat both up")).stdout, "copied\ncopied\n");
  assert.equal((await sandbox.getInfo()).memoryMB, 256);
  assert.ok((await Template.exists("team/js")) && !(await Template.aliasExists("other")));

  const assigned = await Template.assignTags("team/js", ["a", "b"]);
  assert.deepEqual(assigned, { buildId: built.buildId, tags: ["a", "b"] });
  await Template.removeTags("team/js", "a");
  const tags = await Template.getTags(built.templateId);
  assert.deepEqual(
    tags.map((each) => each.tag),
    ["default", "b"],
  );
});

test("the steps that a client spells out", async () => {
  const commit =
    "git -C origin -c user.name=a -c user.email=a@a.test commit -qm first --allow-empty";
  const below = Template({ fileContextPath: process.env.CONTEXT })
    .fromDockerfile("FROM e2bdev/base\nENV FROM_FILE=yes")
    .setUser("user")
    .makeDir("/home/user/made/deep", { mode: 0o700 })
    .setWorkdir("/home/user/made")
    .copyItems(["one", "two"].map((dest) => ({ src: "src/a.txt", dest })));
  await Template.build(below, "js-below");
  const above = Template()
    .fromTemplate("js-below")
    .setEnvs({ ABOVE: "too" })
    .rename("one", "moved")
    .remove("two")
    .makeSymlink("moved", "link")
    .skipCache()
    .runCmd(["git init -q origin", commit])
    .gitClone("origin", "clone")
    .setReadyCmd("touch ready");
  await Template.build(above, "js-above");
  const sandbox = await create({ template: "js-above" });
  const { stdout } = await sandbox.commands.run(
    "echo $FROM_FILE $ABOVE * $(cat link; stat -c %a deep; git -C clone log --format=%s)",
  );
  assert.equal(stdout, "yes too clone deep link moved origin ready copied 700 first\n");
});

test("a failed step", async () => {
  const template = Template().fromBaseImage().runCmd("exit 7");
  await assert.rejects(Template.build(template, "js-failing"), BuildError);
  const build = await Template.buildInBackground(template, "js-failing");
  await eventually(async () => (await Template.getBuildStatus(build)).status === "error");
  assert.equal((await Template.getBuildStatus(build)).reason.step, "1");
});

test("a volume", async () => {
  const { volumeId } = await Volume.create("js");
  const volume = await Volume.connect(volumeId);
  assert.deepEqual(await Volume.list(), [{ volumeId, name: "js" }]);
  assert.equal((await Volume.getInfo(volumeId)).token, volume.token);
  assert.equal((await volume.makeDir("/a/b", { force: true })).type, "directory");
  assert.equal((await volume.writeFile("/a/f", "text", { mode: 0o640 })).mode, 0o640);
  await volume.writeFile("/a/empty", new Blob([]));
  assert.equal(await volume.readFile("/a/empty"), "");
  assert.equal((await volume.readFile("/a/f", { format: "bytes" })).length, 4);
  assert.equal(await (await volume.readFile("/a/f", { format: "blob" })).text(), "text");
  const stream = await volume.readFile("/a/f", { format: "stream" });
  assert.equal(await new Response(stream).text(), "text");
  assert.equal((await volume.updateMetadata("/a/f", { mode: 0o600 })).mode, 0o600);
  assert.ok((await volume.getInfo("/a/f")).mtime > new Date(Date.now() - 600_000));
  assert.deepEqual(
    (await volume.list("/a")).map((each) => each.name),
    ["b", "empty", "f"],
  );

  const sandbox = await create({ volumeMounts: { "/data": volume } });
  assert.equal(await sandbox.files.read("/data/a/f"), "text");
  await sandbox.kill();
  await volume.remove("/a");
  assert.equal(await volume.exists("/a"), false);
  await assert.rejects(volume.readFile("/a/f"), VolumePathNotFoundError);
  assert.deepEqual([await Volume.destroy(volumeId), await Volume.destroy(volumeId)], [true, false]);
});
