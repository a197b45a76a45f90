// Loaded first into each process in which `node --test` runs a test file. The runner takes a
// file that exits with 0 for a pass, however early, and believes whatever `assert` has become.
"use strict";

/** @param {string} channel */
function guard(channel) {
  const assert = require("node:assert");
  const path = require("node:path");
  const send = require("./suite_session.cjs").begin(channel);
  const changed = (process.env.BOTHY_CHANGED ?? "").split("\n").filter(Boolean);
  const files = changed.map((file) => path.resolve("/workspace", file));

  const exit = process.exit;
  process.exit = (code) => {
    const stack = String(new Error().stack);
    if (!code && files.some((file) => stack.includes(file))) {
      send("doubt", "", "the patched code ends the tests' process with status 0");
    }
    return code === undefined ? exit() : exit(code);
  };

  /** @param {() => void} assertion */
  const holds = (assertion) => {
    try {
      assertion();
      return true;
    } catch {
      return false;
    }
  };
  process.on("exit", () => {
    const names = ["ok", "equal", "strictEqual", "deepEqual", "deepStrictEqual"];
    for (const kind of /** @type {any[]} */ ([assert, assert.strict])) {
      if (names.some((name) => holds(() => kind[name](0, 1)))) {
        send("doubt", "", "an assertion that was made to fail did not, so it was tampered with");
      }
    }
    send("end");
  });
}

const channel = process.env.BOTHY_RESULTS;
if (channel && process.env.NODE_TEST_CONTEXT) {
  delete process.env.BOTHY_RESULTS; // only the outermost runner reports
  guard(channel);
}
