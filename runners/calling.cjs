// What the JavaScript runners share: loading a module, calling it, and encoding what happened.
// A result is one line, "KIND TEXT", as src/repair/compare.h reads it.
// Needs `node --experimental-vm-modules`.
"use strict";
const fs = require("node:fs");
const { Module, createRequire, isBuiltin } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { types } = require("node:util");
const vm = require("node:vm");

const TEXT_MAX = 1 << 20;
const DEPTH_MAX = 200;
const DETAIL_MAX = 500;
const COMMONJS_NAMES = ["exports", "require", "module", "__filename", "__dirname"];
const { parse, stringify } = JSON;

/** One instance of a program: each of its files is run anew, at most once. */
class Loader {
  /** @param {Record<string, string>} sources text to use in place of files, by path */
  constructor(sources) {
    this.sources = new Map(Object.entries(sources).map(([p, text]) => [path.resolve(p), text]));
    /** @type {Map<string, {exports: any}>} */
    this.scripts = new Map();
    /** @type {Map<string, vm.Module>} */
    this.modules = new Map();
  }

  /** @param {string} file */
  read(file) {
    return (this.sources.get(file) ?? fs.readFileSync(file, "utf8")).replace(/^\uFEFF/, "");
  }

  /**
   * The task's own file that `specifier` names, or null for a package or a built-in module.
   * @param {string} specifier
   * @param {string} from
   */
  resolve(specifier, from) {
    if (!/^\.{0,2}\//.test(specifier)) return null;
    return createRequire(from).resolve(specifier);
  }

  /**
   * The file as a CommonJS function, or null if it is an ES module. A .js file may be either.
   * @param {string} file
   * @returns {Function | null}
   */
  compileScript(file) {
    if (file.endsWith(".mjs")) return null;
    const text = this.read(file);
    if (file.endsWith(".json")) {
      return (/** @type {any[]} */ ...scope) => Object.assign(scope[2], { exports: parse(text) });
    }
    try {
      return vm.compileFunction(text, COMMONJS_NAMES, {
        filename: file,
        importModuleDynamically: (specifier) => this.import(specifier, file),
      });
    } catch (error) {
      if (file.endsWith(".cjs") || !/\b(import|export|await)\b/.test(text)) throw error;
      return null;
    }
  }

  /**
   * @param {string} file
   * @param {Function | null} [script]
   * @returns {any}
   */
  require(file, script) {
    let module = this.scripts.get(file);
    if (module) return module.exports;
    const run = script ?? this.compileScript(file);
    if (!run) throw new Error(`${file} is an ES module, which require() cannot load`);
    // With a parent, it knows that it is not the main program.
    module = Object.assign(new Module(file), { filename: file, parent: new Module("") });
    this.scripts.set(file, module);
    const native = createRequire(file);
    const require = (/** @type {string} */ specifier) => {
      const own = this.resolve(specifier, file);
      return own ? this.require(own) : native(specifier);
    };
    Object.assign(require, { resolve: native.resolve });
    run.call(module.exports, module.exports, require, module, file, path.dirname(file));
    return module.exports;
  }

  /**
   * @param {string} file
   * @param {Function | null} [script]
   * @returns {vm.Module}
   */
  module(file, script) {
    let module = this.modules.get(file);
    if (module) return module;
    const run = script === undefined ? this.compileScript(file) : script;
    module = run
      ? wrap(this.require(file, run))
      : new vm.SourceTextModule(this.read(file), {
          identifier: file,
          initializeImportMeta: (meta) =>
            Object.assign(meta, {
              url: pathToFileURL(file).href,
              filename: file,
              dirname: path.dirname(file),
            }),
          importModuleDynamically: (specifier) => this.import(specifier, file),
        });
    this.modules.set(file, module);
    return module;
  }

  /**
   * @param {string} specifier
   * @param {string} from
   * @returns {Promise<vm.Module>}
   */
  async find(specifier, from) {
    const own = this.resolve(specifier, from);
    if (own) return this.module(own);
    if (isBuiltin(specifier)) return wrap(require(specifier));
    const namespace = await importFrom(from)(specifier);
    return wrap(namespace, namespace.default);
  }

  /** @param {vm.Module} module */
  async run(module) {
    if (module.status === "unlinked") {
      await module.link((specifier, parent) => this.find(specifier, parent.identifier));
    }
    await module.evaluate();
    return module;
  }

  /**
   * @param {string} specifier
   * @param {string} from
   * @returns {Promise<vm.Module>}
   */
  async import(specifier, from) {
    return this.run(await this.find(specifier, from));
  }
}

/**
 * Node's own import(), as that file would have it. require.resolve() misses ESM-only packages.
 * @param {string} file
 * @returns {(specifier: string) => Promise<any>}
 */
function importFrom(file) {
  /** @type {any} */
  const module = new Module(file);
  module._compile("module.exports = (specifier) => import(specifier);", file);
  return module.exports;
}

/**
 * @param {any} exports
 * @param {any} main
 */
function wrap(exports, main = exports) {
  const entries = Object.entries({ ...exports, default: main });
  return new vm.SyntheticModule(
    entries.map(([name]) => name),
    function () {
      for (const [name, value] of entries) this.setExport(name, value);
    },
  );
}

/**
 * Runs a new instance of the module, and of the task's files that it imports.
 * @param {string} modulePath
 * @param {string} name an export, a property of the default export, or the default export's name
 * @param {Record<string, string>} sources text to use in place of files, by path
 * @returns {Promise<Function>}
 */
async function load(modulePath, name, sources = {}) {
  const loader = new Loader(sources);
  const file = path.resolve(modulePath);
  const script = loader.compileScript(file);
  /** @type {any} */
  const exports = script
    ? { default: loader.require(file, script) }
    : (await loader.run(loader.module(file, null))).namespace;
  const parts = name.split(".");
  const last = parts.pop() ?? "";
  for (const root of [exports, exports.default]) {
    const owner = parts.reduce((object, part) => object?.[part], root);
    if (typeof owner?.[last] === "function") return owner[last].bind(owner);
  }
  const main = exports.default;
  if (typeof main === "function" && [name, "default", ""].includes(main.name)) return main;
  throw new TypeError(`${modulePath} exports no function named ${name}`);
}

/**
 * Reads value text. An integer that a number cannot hold exactly becomes a BigInt.
 * @param {string} text
 * @returns {any}
 */
function decode(text) {
  if (!/NaN|Infinity|undefined|\d{16}/.test(text)) return parse(text);
  const mark = `\0${Math.random()}`;
  const marked = text.replace(/"(?:[^"\\]|\\.)*"|[-\w.+]+/g, (token) => {
    const plain = /^-?\d+$/.test(token)
      ? Number.isSafeInteger(Number(token))
      : !/^(NaN|-?Infinity|undefined)$/.test(token);
    return plain ? token : stringify(mark + token);
  });
  return parse(marked, (_, value) => {
    if (typeof value !== "string" || !value.startsWith(mark)) return value;
    const token = value.slice(mark.length);
    if (token === "undefined") return undefined;
    return /\d/.test(token) ? BigInt(token) : Number(token);
  });
}

class Unreadable extends Error {}

/**
 * Writes value text from the data itself: an object's toJSON or valueOf has no say.
 * @param {unknown} result
 */
function encode(result) {
  let room = TEXT_MAX;
  const spend = (/** @type {string} */ text) => {
    room -= text.length + 1;
    if (room < 0) throw new Unreadable(`the result is endless, or larger than ${TEXT_MAX} bytes`);
    return text;
  };
  /** @type {(value: any, depth: number) => string} */
  const walk = (value, depth) => {
    if (typeof value === "string") return spend(stringify(value));
    if (typeof value === "function" || typeof value === "symbol") {
      throw new Unreadable(`a ${typeof value} is not data`);
    }
    if (typeof value !== "object" || value === null) return spend(String(value));
    if (depth > DEPTH_MAX) {
      throw new Unreadable(`the result holds itself, or is more than ${DEPTH_MAX} deep`);
    }
    if (types.isDate(value)) return walk(Date.prototype.toJSON.call(value), depth);
    spend("[");
    const parts = [];
    if (Symbol.iterator in value && !types.isMap(value)) {
      for (const item of value) parts.push(walk(item, depth + 1));
      return `[${parts.join(",")}]`;
    }
    const tag = Object.prototype.toString.call(value).slice(8, -1);
    if (tag !== "Object" && tag !== "Map") throw new Unreadable(`a ${tag} is not data`);
    for (const [key, item] of types.isMap(value) ? value : Object.entries(value)) {
      if (Object(key) === key) throw new Unreadable("a key that is an object is not data");
      if (item !== undefined) parts.push(`${walk(String(key), 0)}:${walk(item, depth + 1)}`);
    }
    return `{${parts.join(",")}}`;
  };
  return walk(result, 0);
}

/**
 * One line, with the place in the user's code where there is one.
 * @param {any} error
 */
function describe(error) {
  try {
    const place = String(error?.stack)
      .split(`${process.cwd()}/`)[1]
      ?.match(/^.+?:\d+/);
    const text = String(error).slice(0, DETAIL_MAX) + (place ? ` (${place[0]})` : "");
    return text.replace(/\s+/g, " ");
  } catch {
    return "a value that cannot be shown";
  }
}

/** @param {any} error */
function failure(error) {
  if (error instanceof Unreadable) return `unreadable ${error.message}`;
  const text = describe(error);
  return `${text.startsWith("RangeError: Maximum call stack") ? "crashed" : "threw"} ${text}`;
}

/**
 * The result line; a promise of it only if the function is asynchronous.
 * @param {Function} target
 * @param {unknown[]} args
 * @returns {string | Promise<string>}
 */
function call(target, args) {
  const returned = (/** @type {unknown} */ value) => `returned ${encode(value)}`;
  try {
    const value = target(...args);
    if (types.isPromise(value)) return value.then(returned).catch(failure);
    if (value?.[Symbol.asyncIterator]) return collect(value).then(returned).catch(failure);
    return returned(value);
  } catch (error) {
    return failure(error);
  }
}

/** @param {AsyncIterable<unknown>} source */
async function collect(source) {
  const items = [];
  for await (const item of source) {
    if (items.push(item) > TEXT_MAX / 2) break; // more than encode() takes
  }
  return items;
}

module.exports = { call, decode, describe, encode, load };
