// The JavaScript and TypeScript kernel. src/code/internal.h has the protocol. Cells run through the
// inspector's REPL mode, which gives top-level await and the last expression's value.
const { Buffer } = require("node:buffer");
const fs = require("node:fs");
const inspector = require("node:inspector");
const net = require("node:net");
const process = require("node:process");
const util = require("node:util");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

const PIECE = 4000;
const JSON_MAX = 1 << 20;
const HOOKS = "__kernel";
/** @type {Record<string, string>} */
const FORMATS = {
  "text/plain": "text",
  "text/html": "html",
  "text/markdown": "markdown",
  "text/latex": "latex",
  "image/svg+xml": "svg",
  "image/png": "png",
  "image/jpeg": "jpeg",
  "application/pdf": "pdf",
  "application/json": "json",
};

let token = "";
/** Ends the running cell with an error. @type {((error: unknown) => void) | undefined} */
let abandon;
/** What the cells' code, and the inspector, call back. @type {Record<string, any>} */
const hooks = {};

/** @param {number} fd @param {string} kind @param {string | number} text */
function record(fd, kind, text) {
  fs.writeSync(fd, `\x1e${token}${kind}${text}\n`);
}

/** @param {object} event */
function send(event) {
  const whole = (/** @type {string} */ _, /** @type {unknown} */ value) =>
    typeof value === "string" ? Buffer.from(value).toString() : value;
  const text = JSON.stringify(event, whole).replace(
    /[\x7f-\uffff]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  for (let at = 0; at < text.length; at += PIECE) {
    record(8, at ? "+" : "[", text.slice(at, at + PIECE));
  }
  record(8, "]", "");
}

/** @param {any} value @returns {unknown} nothing, unless it is plain data of a modest size */
function jsonOf(value) {
  if (!Array.isArray(value) && value?.constructor !== Object) return undefined;
  try {
    const text = JSON.stringify(value);
    return text.length <= JSON_MAX && !/\d{19}/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** @param {any} value @param {boolean} main @param {boolean} [raw] it maps MIME types to contents */
function show(value, main, raw) {
  const bundle = raw
    ? value
    : (value?.[Symbol.for("Jupyter.display")]?.() ?? {
        "text/plain": typeof value === "string" ? value : util.inspect(value),
        "application/json": jsonOf(value),
      });
  /** @type {Record<string, any>} */
  const event = { type: "result", is_main_result: main };
  for (const [kind, given] of Object.entries(bundle)) {
    const content = given instanceof Uint8Array ? Buffer.from(given).toString("base64") : given;
    if (FORMATS[kind]) event[FORMATS[kind]] = content;
    else event.extra = { ...event.extra, [kind]: content };
  }
  send(event);
}

/** @param {any} error */
function showError(error) {
  const known = util.types.isNativeError(error) || error instanceof Error;
  const name = known ? String(error.name) : "Error";
  const value = known
    ? String(error.message)
    : typeof error === "string"
      ? error
      : util.inspect(error);
  const lines = String((known && error.stack) || `${name}: ${value}`).split("\n");
  const own = lines.findIndex((line) =>
    /^ +at .*(<kernel>|parsers\.cjs|node:inspector)/.test(line),
  );
  send({
    type: "error",
    name,
    value,
    traceback: lines.slice(0, own < 0 ? undefined : own).join("\n"),
  });
}

/** @param {any} node an `import` statement @returns {string} */
function importAsVariables(node) {
  const attributes = (node.attributes ?? []).map((/** @type {any} */ each) => [
    each.key.name ?? each.key.value,
    each.value.value,
  ]);
  const options = attributes.length ? JSON.stringify({ with: Object.fromEntries(attributes) }) : "";
  const loaded = `await ${HOOKS}.load(${node.source.raw},${options})`;
  const bindings = node.specifiers.map((/** @type {any} */ { type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name}=${loaded}`;
    const name = JSON.stringify(imported ? (imported.name ?? imported.value) : "default");
    return `${local.name}=${HOOKS}.pick(${loaded},${name})`;
  });
  return bindings.length ? `var ${bindings.join()};` : `${loaded};`;
}

/** @typedef {[from: number, to: number, text: string]} Edit */

/** Turns a top-level declaration into a `var`, which later cells may declare again.
 * @param {any} node @returns {Edit[]} */
function editsOf(node) {
  if (node.type === "ImportDeclaration") return [[node.start, node.end, importAsVariables(node)]];
  if (node.type.startsWith("Export")) {
    const inner = node.declaration;
    return inner
      ? [[node.start, inner.start, ""], ...editsOf(inner)]
      : [[node.start, node.end, ";"]];
  }
  if (node.type === "ClassDeclaration" && node.id) {
    return [
      [node.start, node.start, `var ${node.id.name}=`],
      [node.end, node.end, ";"],
    ];
  }
  if (node.type !== "VariableDeclaration" || !["let", "const"].includes(node.kind)) return [];
  const unset = node.declarations.filter((/** @type {any} */ each) => !each.init);
  return [
    [node.start, node.start + node.kind.length, "var".padEnd(node.kind.length)],
    ...unset.map((/** @type {any} */ each) => [each.end, each.end, "=void 0"]),
  ];
}

/** Keeps every line where it was. @param {any} acorn @param {string} code @returns {string} */
function rewrite(acorn, code) {
  /** @type {Edit[]} */
  const edits = [];
  /** @type {any[]} */
  const tokens = [];
  const { body } = acorn.parse(code, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    onToken: tokens,
  });
  tokens.forEach(({ type, start, end }, at) => {
    const isCall = type.keyword === "import" && tokens[at + 1].type.label === "(";
    if (isCall && !tokens[at - 1]?.type.label.endsWith("."))
      edits.push([start, end, `${HOOKS}.load`]);
  });
  edits.push(...body.flatMap(editsOf));
  let done = 0;
  let out = "";
  for (const [from, to, text] of edits.sort((a, b) => a[0] - b[0])) {
    out += code.slice(done, from) + text + code.slice(from, to).replace(/[^\n]/g, "");
    done = to;
  }
  const hasValue = ["ExpressionStatement", "BlockStatement"].includes(body.at(-1)?.type);
  return out + code.slice(done) + (hasValue ? "" : "\n;void 0");
}

/** @param {string} language @param {any} parsers @param {string} code @returns {string} */
function translate(language, parsers, code) {
  if (language === "ts" && !parsers.sucrase) {
    throw new Error("TypeScript needs a server that was built with npm");
  }
  if (!parsers.acorn) return code;
  const options = {
    transforms: ["typescript"],
    disableESTransforms: true,
    keepUnusedImports: true,
  };
  const script = language === "ts" ? parsers.sucrase().transform(code, options).code : code;
  if (/^\s*\{[\s\S]*\}\s*$/.test(script)) {
    try {
      return rewrite(parsers.acorn(), `(${script})`); // an object rather than a block
    } catch {}
  }
  return rewrite(parsers.acorn(), script);
}

const session = new inspector.Session();
const start = new vm.Script(`${HOOKS}.start()`, { filename: "<kernel>" });
let hooksId = "";

/** @param {any} remote the inspector's handle on a value @returns {unknown} */
function fetchValue(remote) {
  const functionDeclaration = "function (value) { this.value = value }";
  const { objectId, value, unserializableValue } = remote;
  const given = [{ objectId, value, unserializableValue }];
  session.post("Runtime.callFunctionOn", {
    objectId: hooksId,
    functionDeclaration,
    arguments: given,
  });
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  return hooks.value;
}

/** @param {string} expression @returns {Promise<unknown>} */
function evaluate(expression) {
  return new Promise((resolve, reject) => {
    abandon = reject;
    const request = { expression, replMode: true, objectGroup: "cell" };
    hooks.start = () =>
      session.post("Runtime.evaluate", request, (failure, /** @type {any} */ answer) => {
        if (failure) reject(interruption());
        else if (answer.exceptionDetails) reject(fetchValue(answer.exceptionDetails.exception));
        else Promise.resolve(fetchValue(answer.result)).then(resolve, reject);
      });
    try {
      start.runInThisContext({ breakOnSigint: true });
    } catch {
      reject(interruption());
    }
  });
}

function interruption() {
  return Object.assign(new Error("the code was interrupted"), { name: "Interrupted", stack: "" });
}

/** @param {() => string} script @param {string[]} items NAME=value */
async function run(script, items) {
  const before = items.map((item) => {
    const name = item.slice(0, item.indexOf("="));
    const old = process.env[name];
    process.env[name] = item.slice(name.length + 1);
    return { name, old };
  });
  try {
    const value = await evaluate(script());
    if (value !== undefined) show(value, true);
  } catch (error) {
    showError(error);
  }
  abandon = undefined;
  for (const { name, old } of before) {
    if (old === undefined) delete process.env[name];
    else process.env[name] = old;
  }
}

/** Runs in a thread of its own, because only a script's first turn can be broken from within, and a
 * loop after an `await` never lets a signal's listener run. */
function watchForInterrupts() {
  const { parentPort, workerData: unheard } = require("node:worker_threads");
  const terminate = () => {
    const main = new (require("node:inspector").Session)();
    main.connectToMainThread();
    main.post("Runtime.terminateExecution");
    Atomics.wait(unheard, 0, 1, 500);
    main.disconnect();
  };
  const sleep = () => {
    parentPort?.postMessage(null);
    Atomics.wait(unheard, 1, 0);
  };
  const untilSigint = (/** @type {() => void} */ work) => {
    try {
      require("node:vm").runInNewContext("work()", { work }, { breakOnSigint: true });
    } catch {}
  };
  // The outer call keeps the signal caught between one inner call and the next.
  untilSigint(() => {
    for (;;) {
      untilSigint(sleep);
      Atomics.store(unheard, 0, 1);
      parentPort?.postMessage(null);
      if (Atomics.wait(unheard, 0, 1, 500) === "timed-out") terminate();
    }
  });
}

/** @returns {Promise<void>} once SIGINT is caught */
function catchInterrupts() {
  const unheard = new Int32Array(new SharedArrayBuffer(8));
  const options = { eval: true, workerData: unheard, execArgv: [], stdout: true, stderr: true };
  return new Promise((resolve) => {
    new Worker(`(${watchForInterrupts})()`, options).on("message", () => {
      if (Atomics.exchange(unheard, 0, 0)) abandon?.(interruption());
      Atomics.notify(unheard, 0);
      resolve();
    });
  });
}

/** @returns {AsyncGenerator<string, never>} */
async function* readFields() {
  /** @type {Buffer[]} */
  let pieces = [];
  for await (let chunk of new net.Socket({ fd: 7, readable: true, writable: false })) {
    for (let end = chunk.indexOf(0); end >= 0; end = chunk.indexOf(0)) {
      yield Buffer.concat([...pieces, chunk.subarray(0, end)]).toString();
      pieces = [];
      chunk = chunk.subarray(end + 1);
    }
    pieces.push(chunk);
  }
  return process.exit(0);
}

/** A stream's own write() stays stuck for ever if an interrupt lands inside it.
 * @this {{ fd: number }} @param {any} chunk @param {any[]} rest an encoding and a callback */
function writeAtOnce(chunk, ...rest) {
  const encoding = typeof rest[0] === "string" ? /** @type {BufferEncoding} */ (rest[0]) : "utf8";
  const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
  for (let at = 0; at < bytes.length; ) at += fs.writeSync(this.fd, bytes, at);
  if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1));
  return true;
}

/** @param {(name: string, options?: object) => Promise<any>} load */
function furnish(load) {
  // `import` does not look in NODE_PATH, where global packages are.
  hooks.load = (/** @type {string} */ name, /** @type {object} */ options) =>
    load(name, options).catch((error) => {
      if (error?.code !== "ERR_MODULE_NOT_FOUND") throw error;
      return load(require.resolve(name));
    });
  hooks.pick = (/** @type {any} */ loaded, /** @type {string} */ name) => {
    if (name in loaded) return loaded[name];
    return loaded.default?.[name]; // a name that Node did not detect, or only a type's
  };
  // A cell's `const crypto` is a `var` here, which a global without a setter would ignore.
  for (const name of ["crypto", "navigator"]) {
    const value = Reflect.get(globalThis, name);
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
  Object.defineProperty(globalThis, HOOKS, { value: hooks });
  Object.assign(globalThis, {
    display: (/** @type {unknown} */ value, { raw = false } = {}) => show(value, false, raw),
  });
  session.connect();
  session.post("Runtime.evaluate", { expression: HOOKS }, (_, { result }) => {
    hooksId = result.objectId ?? "";
  });
  for (const stream of /** @type {any[]} */ ([process.stdout, process.stderr])) {
    stream._handle?.setBlocking(true);
    stream.write = writeAtOnce;
  }
  process.on("uncaughtException", (error) => (abandon ?? console.error)(error));
}

/** @param {string} language @param {(name: string, options?: object) => Promise<any>} load */
exports.serve = async (language, load) => {
  const caught = catchInterrupts();
  furnish(load);
  const fields = readFields();
  const next = async () => (await fields.next()).value;
  const rest = async () => {
    const items = [];
    for (let item = await next(); item; item = await next()) items.push(item);
    return items;
  };
  await next();
  const parsers = {};
  const loadParsers = vm.compileFunction(await next(), ["exports", "require"], {
    filename: "parsers.cjs",
  });
  loadParsers(parsers, require);
  await rest();
  await caught;
  for (let count = 0; ; ) {
    const verb = await next();
    token = await next();
    const code = await next();
    const env = await rest();
    if (verb === "run") {
      count++;
      await run(() => `${translate(language, parsers, code)}\n//# sourceURL=cell-${count}`, env);
    }
    record(8, ".", count);
    record(9, ".", count);
  }
};
