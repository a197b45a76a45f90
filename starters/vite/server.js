// Serves api.js under /api/, and what Vite has built everywhere else.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, normalize } from "node:path";
import { routes } from "./api.js";

/** @typedef {[status: number, type: string, body: string | Buffer]} Reply */

const BODY_MAX = 1 << 20;
const REPORTING = process.env.REPORT_ERRORS === "1";
const REPORTER = '<script src="/report-errors.js"></script>';

/** @type {Record<string, string>} */
const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".jpg": "image/jpeg",
  ".js": "text/javascript",
  ".json": "application/json",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
  ".wasm": "application/wasm",
};

/** @type {(status: number, value: unknown) => Reply} */
const json = (status, value) => [status, TYPES[".json"], JSON.stringify(value ?? null)];

/** @type {(method: string, url: URL, text: string) => Promise<Reply>} */
async function callApi(method, url, text) {
  for (const [route, handle] of Object.entries(routes)) {
    const pattern = new RegExp(`^${route.replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`);
    const match = pattern.exec(`${method} ${url.pathname}`);
    if (!match) continue;
    const params = { ...match.groups };
    let body;
    try {
      for (const name in params) params[name] = decodeURIComponent(params[name]);
      body = text ? JSON.parse(text) : null;
    } catch {
      return json(400, { error: "the path or the JSON body is malformed" });
    }
    return json(...(await handle({ params, query: Object.fromEntries(url.searchParams), body })));
  }
  return json(404, { error: "no such route" });
}

/** @type {(path: string) => Promise<Reply>} */
async function serveFile(path) {
  const name = extname(path) ? path : "/index.html";
  const type = TYPES[extname(name)] ?? "application/octet-stream";
  let data;
  try {
    data = await readFile(join("dist", normalize(decodeURIComponent(name))));
  } catch {
    return json(404, { error: "no such file" });
  }
  if (!REPORTING || extname(name) !== ".html") return [200, type, data];
  return [200, type, data.toString().replace(/<script|<\/head>|$/i, `${REPORTER}$&`)];
}

/** @type {(request: import("node:http").IncomingMessage) => Promise<Reply>} */
async function answer(request) {
  const url = new URL(`http://localhost${request.url}`);
  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= BODY_MAX) chunks.push(chunk);
  }
  if (size > BODY_MAX) return json(413, { error: "the body is too large" });
  const text = Buffer.concat(chunks).toString();

  if (url.pathname.startsWith("/api/")) return callApi(request.method ?? "GET", url, text);
  if (REPORTING && url.pathname === "/report-errors.js") {
    return [200, TYPES[".js"], await readFile("report-errors.js")];
  }
  if (REPORTING && url.pathname === "/report-errors" && text) {
    console.error(`Browser error: ${text.slice(0, 4000).replaceAll("\n", "\n  ")}`);
    return json(200, null);
  }
  return serveFile(url.pathname);
}

createServer(async (request, response) => {
  const [status, type, body] = await answer(request).catch((error) => {
    console.error(error);
    return json(500, { error: "internal error" });
  });
  response.writeHead(status, { "Content-Type": type, "Cache-Control": "no-cache" }).end(body);
}).listen(Number(process.env.PORT ?? 8000), "127.0.0.1");
