// E2B's file calls, watches and signed URLs, through its JavaScript SDK.
import assert from "node:assert/strict";
import { test } from "node:test";
import { AuthenticationError, FileNotFoundError, InvalidArgumentError, TimeoutError } from "e2b";
import { create, eventually } from "./e2b_support.mjs";

const HOME = "/home/user";
const box = await create();
const { files } = box;

test("write and read, in every form", async () => {
  const bytes = Uint8Array.from({ length: 600_000 }, (_, i) => i % 251);
  for (const how of [{}, { useOctetStream: true }, { gzip: true }]) {
    assert.deepEqual(await files.write("a é.txt", "héllo", how), {
      name: "a é.txt",
      path: `${HOME}/a é.txt`,
      type: "file",
      metadata: undefined,
    });
    assert.equal(await files.read("~/a é.txt", { gzip: how.gzip }), "héllo");
    for (const data of [bytes.buffer, new Blob([bytes]), new Blob([bytes]).stream()]) {
      await files.write("/0/bytes", data, how);
      assert.ok(Buffer.from(await files.read("/0/bytes", { format: "bytes" })).equals(bytes));
    }
    await files.write("empty", "", how);
    assert.equal(await files.read("empty"), "");
  }
  assert.equal((await files.read("/0/bytes", { format: "blob" })).size, bytes.length);
  const stream = await files.read("a é.txt", { format: "stream" });
  assert.equal(await new Response(stream).text(), "héllo");
  assert.equal(await new Response(await files.read("empty", { format: "stream" })).text(), "");
});

test("many files, with metadata", async () => {
  const paths = [`${HOME}/many/z é\\x`, `${HOME}/many/a`];
  const entries = paths.map((path) => ({ path, data: path }));
  const written = await files.writeFiles(entries, { metadata: { Key: "v" } });
  const brief = (list) => list.map(({ path, metadata }) => [path, metadata]);
  const want = paths.map((path) => [path, { key: "v" }]);
  assert.deepEqual(brief(written), want);
  assert.deepEqual(brief(await files.list("many")), want.reverse());
  assert.equal(await files.read(paths[0]), paths[0]);
});

test("directories and entries", async () => {
  assert.deepEqual([await files.makeDir("d/e"), await files.makeDir("d/e")], [true, false]);
  await files.write("d/f", "abc");
  const { modifiedTime, ...entry } = await files.rename("d/f", "d/e/g");
  assert.deepEqual(entry, {
    name: "g",
    type: "file",
    path: `${HOME}/d/e/g`,
    size: 3,
    mode: 0o644,
    permissions: "-rw-r--r--",
    owner: "user",
    group: "user",
    symlinkTarget: undefined,
    metadata: undefined,
  });
  assert.ok(Math.abs(modifiedTime - Date.now()) < 600_000);
  assert.deepEqual(await files.list("d", { depth: 2 }), [
    await files.getInfo("d/e"),
    { modifiedTime, ...entry },
  ]);
  assert.equal(await files.exists("d"), true);
  await files.remove("d");
  assert.equal(await files.exists("d"), false);
});

test("errors", async () => {
  for (const method of ["read", "getInfo", "list", "watchDir"]) {
    await assert.rejects(files[method]("missing"), FileNotFoundError);
  }
  await assert.rejects(files.rename("missing", "b"), FileNotFoundError);
  for (const method of ["list", "makeDir", "watchDir"]) {
    await assert.rejects(files[method]("/etc/passwd"), InvalidArgumentError);
  }
  await assert.rejects(files.write("/tmp", "x".repeat(3_000_000)), InvalidArgumentError);
  await assert.rejects(files.list("/", { user: "nosuch" }), AuthenticationError);
});

test("a watch reports changes until it is stopped or its time is up", async () => {
  await files.makeDir("w");
  const seen = [];
  const options = { recursive: true, includeEntry: true, allowNetworkMounts: true, timeoutMs: 0 };
  const note = (event) => seen.push([event.type, event.name, event.entry?.type]);
  const handle = await files.watchDir("w", note, options);
  await files.makeDir("w/sub");
  await eventually(() => seen.length === 1);
  await files.write("w/sub/f", "x");
  await eventually(() => seen.length >= 3);
  await handle.stop();
  assert.deepEqual(seen.slice(0, 2), [
    ["create", "sub", "dir"],
    ["create", "sub/f", "file"],
  ]);

  const ended = new Promise((onExit, reject) =>
    files.watchDir("w", note, { timeoutMs: 200, onExit }).catch(reject),
  );
  await assert.rejects(
    ended.then((error) => Promise.reject(error)),
    TimeoutError,
  );
});

test("signed URLs", async () => {
  const body = new FormData();
  body.append("file", "signed");
  const up = await fetch(await box.uploadUrl("s.txt", { useSignatureExpiration: 100 }), {
    method: "POST",
    body,
  });
  assert.deepEqual(await up.json(), [{ name: "s.txt", path: `${HOME}/s.txt`, type: "file" }]);
  assert.equal(await (await fetch(await box.downloadUrl("s.txt"))).text(), "signed");
  const stale = await fetch(await box.downloadUrl("s.txt", { useSignatureExpiration: -10 }));
  assert.deepEqual(await stale.json(), { code: 401, message: "signature is already expired" });
});
