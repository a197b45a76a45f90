// A stream of results to the daemon. src/repair/suite/results.h has the protocol.
"use strict";
const { openSync, readSync, writeSync, closeSync } = require("node:fs");

const RECORD_MAX = 4096; // a pipe keeps a write of this size in one piece
const ID_MAX = 500;
const { stringify } = JSON;

/**
 * Begins a session, and returns the function that sends its records.
 * @param {string} path
 */
exports.begin = (path) => {
  const channel = openSync(path, "a");
  const noise = Buffer.alloc(16);
  const source = openSync("/dev/urandom", "r");
  readSync(source, noise);
  closeSync(source);
  const mark = noise.toString("hex");

  /** @param {string} kind */
  const send = (kind, test = "", detail = "") => {
    for (let keep = RECORD_MAX; ; keep = Math.floor(keep * 0.75)) {
      const fields = [mark, kind, test.slice(0, ID_MAX), detail.slice(0, keep)];
      const record = Buffer.from(`\n${stringify(fields.map((f) => Buffer.from(f).toString()))}\n`);
      if (record.length <= RECORD_MAX) return void writeSync(channel, record);
    }
  };
  send("begin");
  return send;
};
