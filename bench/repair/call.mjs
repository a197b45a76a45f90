// Calls a JavaScript function for run.py: call.mjs MODULE NAME SECONDS RESULTS < groups of inputs.
import { openSync, readFileSync, writeSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";

const [path, name, seconds, results] = process.argv.slice(2);
const groups = JSON.parse(readFileSync(0, "utf8"));
const loaded = await import(pathToFileURL(path));
const target = loaded[name] ?? loaded.default[name];
const out = openSync(results, "w");

// JSON.stringify would pass NaN and undefined off as null.
function strict(_key, value) {
  if (value === undefined || (typeof value === "number" && !Number.isFinite(value))) {
    throw new TypeError("not JSON");
  }
  return value;
}

function outcome(args) {
  let value;
  try {
    value = target(...args);
    if (typeof value?.next === "function") value = [...value];
  } catch {
    return '{"throws": true}';
  }
  try {
    return JSON.stringify({ expect: value }, strict);
  } catch {
    return '{"broken": "not JSON"}';
  }
}

// Only vm can interrupt a synchronous loop. Its timer costs a thread, so one timer covers as many
// cases as fit, and a case has hung only when a whole period passes without progress.
const resume = new Script("globalThis.resume()");
groups.forEach((group, number) => {
  const lines = [];
  globalThis.resume = () => {
    while (lines.length < group.length) lines.push(outcome(structuredClone(group[lines.length])));
  };
  while (lines.length < group.length) {
    const before = lines.length;
    try {
      resume.runInThisContext({ timeout: Math.ceil(seconds * 1000) });
    } catch {
      if (lines.length > before) continue;
      lines.push('{"broken": "timeout"}');
      break;
    }
  }
  writeSync(out, lines.map((line) => `[${number}, ${line}]\n`).join(""));
});
