// Tries many versions of a program in one interpreter. src/repair/search/tester.h has the protocol.
// Usage: search.cjs MODULE FUNCTION, with requests on descriptor 4 and results on descriptor 3.
"use strict";
const fs = require("node:fs");
const { call, decode, load } = require("./calling.cjs");

/**
 * @typedef {object} Batch
 * @property {Record<string, string>[]} programs
 * @property {string[]} cases
 * @property {number} steps
 * @property {number} ms
 * @property {boolean} trace
 * @property {boolean} thorough
 */

const LOAD_MS = 5000;
const CUT = "timed_out";
const [modulePath = "", name = ""] = process.argv.slice(2);
const { now } = Date;

/** @type {Set<number> | null} */
let hits = null;
let stepsLeft = 0;
let allowedMs = 0;
let checkAt = 0;
let cpuDeadline = 0;

/**
 * @param {number} steps
 * @param {number} ms
 */
function allow(steps, ms) {
  stepsLeft = steps;
  allowedMs = ms;
  checkAt = now() + ms;
  cpuDeadline = 0;
}

/** The cheap clock only raises suspicion. Processor time decides, so a busy machine cuts nothing. */
function overdue() {
  const { user, system } = process.cpuUsage();
  const used = (user + system) / 1000;
  cpuDeadline ||= used + allowedMs;
  checkAt = now() + 1;
  return used > cpuDeadline;
}

/** @param {number} statement */
function step(statement) {
  hits?.add(statement);
  if (--stepsLeft < 0 || (now() > checkAt && overdue())) {
    stepsLeft = -1;
    throw CUT;
  }
}

/**
 * One for each case, or fewer if the rest would be no better.
 * @param {Batch} batch
 * @param {Record<string, string>} program
 */
async function results(batch, program) {
  hits = batch.trace ? new Set() : null;
  allow(batch.steps, LOAD_MS);
  const target = await load(modulePath, name, program).catch(() => null);
  if (!target) return `${stepsLeft < 0 ? CUT : "not_loaded"}\n`;

  const loading = hits;
  let lines = "";
  for (const args of batch.cases) {
    hits = loading && new Set(loading);
    allow(batch.steps, batch.ms);
    const pending = call(target, decode(args));
    let result = typeof pending === "string" ? pending : await pending;
    if (stepsLeft < 0) result = CUT;
    lines += hits ? `${[...hits]}|${result}\n` : `${result}\n`;
    if (!batch.thorough && (result === CUT || result.startsWith("crashed"))) break;
  }
  return lines;
}

function* requests() {
  const chunk = Buffer.allocUnsafe(1 << 16);
  let parts = [];
  for (let len = fs.readSync(4, chunk); len > 0; len = fs.readSync(4, chunk)) {
    parts.push(Buffer.from(chunk.subarray(0, len)));
    if (chunk[len - 1] !== 10) continue;
    yield/** @type {Batch} */ (JSON.parse(Buffer.concat(parts).toString()));
    parts = [];
  }
}

async function main() {
  Error.stackTraceLimit = 0;
  Object.assign(globalThis, { _bothy_step: step });
  process.on("uncaughtException", () => {}); // from what an earlier version left running
  fs.writeFileSync(3, "\n");
  for (const batch of requests()) {
    for (const program of batch.programs) fs.writeFileSync(3, `${await results(batch, program)}\n`);
  }
  process.exit();
}

main().catch(() => process.exit(1));
