// The search's probe in a project. src/repair/search/trace.h describes what it writes.
"use strict";
const { openSync, writeSync } = require("node:fs");

const log = openSync("/tmp/.bothy-trace", "a");
/** @type {Map<number, Set<number>>} */
const seen = new Map();
let test = 0;
/** @type {Set<number>} */
let current = new Set();

/** @param {number} probe */
function step(probe) {
  if (probe < 0) {
    test = -probe;
    current = seen.get(test) ?? new Set();
    seen.set(test, current);
  } else if (!current.has(probe)) {
    current.add(probe);
    writeSync(log, `${test} ${probe}\n`);
  }
}

// On `process`, which test runners hand on to the contexts that they make.
Object.assign(process, { _bothy_step: step });
