// A reporter for node:test. Under `node --test` it runs apart from the project's code.
"use strict";
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { begin } = require("./suite_session.cjs");

const PRINTED_MAX = 3000;
const channel = process.env.BOTHY_RESULTS;
const send = channel ? begin(channel) : () => {};
const root = process.cwd();

/** @param {string} file */
function relative(file) {
  return path.relative(root, file.startsWith("file:") ? fileURLToPath(file) : file);
}

/**
 * A test may throw anything, and String() fails on some things.
 * @param {unknown} value
 */
function text(value) {
  return typeof value === "string" ? value : "";
}

/** @param {any} error */
function explain(error) {
  const cause = error?.cause ?? error;
  const message = text(cause?.message) || text(cause) || text(error?.message);
  const frames = text(cause?.stack).match(/^ +at (?!.*node:).*$/gm) ?? [];
  return [message.replace(/:\n+/, ": "), ...frames].join("\n");
}

/** @param {AsyncIterable<{type: string, data: any}>} events */
// biome-ignore lint/correctness/useYield: a reporter is a generator, and this one prints nothing
module.exports = async function* report(events) {
  /** @type {string[]} */
  const names = [];
  /** @type {Map<string, string>} */
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = relative(data?.file ?? root);
    if (type === "test:start") names.splice(data.nesting, names.length, data.name);
    if (type === "test:stderr") {
      printed.set(file, ((printed.get(file) ?? "") + data.message).slice(-PRINTED_MAX));
    }
    if (type !== "test:pass" && type !== "test:fail") continue;

    const isFile = data.nesting === 0 && relative(data.name) === file;
    const isSuite = data.details?.type === "suite";
    const id = isFile ? file : [file, ...names.slice(0, data.nesting), data.name].join("::");
    const error = data.details?.error;
    if (data.skip || data.todo) send("skipped", id);
    else if (!error) isSuite || send("passed", id);
    else if (!isFile && !isSuite) send("failed", id, explain(error));
    else if (error.failureType !== "subtestsFailed") {
      const said = (isFile && printed.get(file)) || explain(error);
      send("broken", id, `${said.match(/^\w*Error.*\n/m)?.[0] ?? ""}${said}`);
    }
  }
  send("end");
};
