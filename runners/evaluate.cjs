// Calls one JavaScript function for the daemon, as src/repair/caller.h describes.
// Node cannot fork, so each case gets a new instance of the module, and what it leaves behind in
// timers and globals is undone.
"use strict";
const fs = require("node:fs");
const vm = require("node:vm");
const { call, decode, describe, load } = require("./calling.cjs");

const ANSWERS = 3;
const REQUESTS = 4;
const { readSync, writeSync } = fs;
const { defineProperty, deleteProperty, getOwnPropertyDescriptor, ownKeys } = Reflect;
const { setTimeout, setImmediate, clearTimeout } = globalThis;
const [startMark, modulePath, name] = process.argv.splice(2);

/**
 * @param {string} mark
 * @param {string} text
 */
function answer(mark, text) {
  const data = Buffer.from(`\n${mark} ${text}\n`);
  for (let at = 0; at < data.length; ) at += writeSync(ANSWERS, data, at);
}

const chunk = Buffer.allocUnsafe(1 << 16);

/** The daemon sends a line only after the last one is answered. Null once it sends no more. */
function nextRequest() {
  const parts = [];
  for (;;) {
    const len = readSync(REQUESTS, chunk, 0, chunk.length, null);
    if (len === 0) return null;
    parts.push(Buffer.from(chunk.subarray(0, len)));
    if (chunk[len - 1] === 10) return Buffer.concat(parts).toString();
  }
}

/** Returns a function that clears every timer set since its last call. */
function trackTimers() {
  /** @type {(() => void)[]} */
  const clearers = [];
  /** @type {any} */
  const scope = globalThis;
  for (const kind of ["Timeout", "Interval", "Immediate"]) {
    const [set, clear] = [scope[`set${kind}`], scope[`clear${kind}`]];
    scope[`set${kind}`] = new Proxy(set, {
      apply(_target, _this, args) {
        const timer = set(...args);
        clearers.push(() => clear(timer));
        return timer;
      },
    });
  }
  return () => {
    for (const clear of clearers.splice(0)) clear();
  };
}

/** Returns a function that puts the globals and the common built-ins back as they are now. */
function snapshotGlobals() {
  const classes = [Object, Array, String, Number, Function, Map, Set, Promise, Date, RegExp];
  const objects = [globalThis, Math, JSON, ...classes, ...classes.map((type) => type.prototype)];
  const saved = objects.map((object) => ({
    object,
    properties: new Map(ownKeys(object).map((key) => [key, getOwnPropertyDescriptor(object, key)])),
  }));
  return () => {
    for (const { object, properties } of saved) {
      for (const key of ownKeys(object)) if (!properties.has(key)) deleteProperty(object, key);
      for (const [key, old] of properties) {
        // Node's own getters replace themselves on first use.
        if (!old || old.get) continue;
        if (getOwnPropertyDescriptor(object, key)?.value !== old.value) {
          defineProperty(object, key, old);
        }
      }
    }
  };
}

/** Ends the current step with a result; only the first call counts. */
let settle = (/** @type {string} */ _result) => {};

const guard = vm.createContext({ task: () => {} });
const guarded = new vm.Script("task()");

/**
 * Runs a step that gives a result line, and lets what it queued run out before returning.
 * @param {() => Promise<string>} step
 * @param {number} [ms]
 * @returns {Promise<string>}
 */
async function attempt(step, ms) {
  const timer = ms ? setTimeout(() => settle(timedOut(ms)), ms) : undefined;
  const result = await new Promise((resolve) => {
    settle = resolve;
    step().then(resolve, (error) => resolve(`not_loaded ${describe(error)}`));
  });
  clearTimeout(timer);
  await new Promise((resolve) => setImmediate(resolve));
  return result;
}

/** @param {number} ms */
function timedOut(ms) {
  return `timed_out no result in ${(ms / 1000).toFixed(2)} s`;
}

/**
 * @param {Function} target
 * @param {string} args
 * @param {number} ms
 * @returns {string | Promise<string>}
 */
function callWithin(target, args, ms) {
  guard.task = () => call(target, decode(args));
  try {
    return guarded.runInContext(guard, { timeout: ms });
  } catch (/** @type {any} */ error) {
    const late = error?.code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
    return late ? timedOut(ms) : `crashed ${describe(error)}`;
  }
}

async function main() {
  answer(startMark, "started");
  const exit = process.exit.bind(process);
  process.on("uncaughtException", (error) => settle(`crashed uncaught ${describe(error)}`));
  process.exit = (code) => {
    settle(`crashed exited with status ${code ?? 0}`);
    throw new Error("process.exit() was called");
  };
  const clearTimers = trackTimers();
  const restoreGlobals = snapshotGlobals();

  /** @type {Function | null} */
  let unused = null;
  const loaded = await attempt(async () => {
    unused = await load(modulePath, name);
    return "ready";
  });
  answer(startMark, loaded);
  for (let request = nextRequest(); request; request = nextRequest()) {
    const [mark, limit] = request.split(" ", 2);
    const args = request.slice(mark.length + limit.length + 2);
    const step = async () => callWithin(unused ?? (await load(modulePath, name)), args, +limit);
    const result = await attempt(step, +limit);
    unused = null;
    restoreGlobals();
    clearTimers();
    answer(mark, result);
  }
  exit(loaded === "ready" ? 0 : 1);
}

main().catch(process.abort);
