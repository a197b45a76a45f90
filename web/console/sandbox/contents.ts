/** Reading and writing a file of /workspace without changing a byte that nobody edited. */
import { save } from "../api";
import { type Box, fromBase64, refusedAs } from "./box";

export const EDIT_MAX = 2 ** 20;
export const DOWNLOAD_MAX = 512 * 2 ** 20;

export type Contents =
  | { kind: "text"; size: number; text: string }
  | { kind: "binary" | "large" | "missing"; size: number; text: null };

/** Strict, and it keeps a byte order mark: whatever it decodes encodes to the same bytes. */
const exact = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

function decode(bytes: Uint8Array): string | null {
  try {
    return bytes.includes(0) ? null : exact.decode(bytes);
  } catch {
    return null;
  }
}

export async function read(box: Box, path: string, signal?: AbortSignal): Promise<Contents> {
  try {
    const { content, size, truncated } = await box.tool<{
      content: string;
      size: number;
      truncated: boolean;
    }>("read", { path, encoding: "base64", max_bytes: EDIT_MAX }, signal);
    if (truncated) return { kind: "large", size, text: null };
    const text = decode(fromBase64(content));
    return text === null ? { kind: "binary", size, text } : { kind: "text", size, text };
  } catch (thrown) {
    if (refusedAs(thrown, "file_not_found")) return { kind: "missing", size: 0, text: null };
    throw thrown;
  }
}

export async function overwrite(box: Box, path: string, content: string): Promise<true> {
  await box.tool("write", { path, content });
  return true;
}

/** False, with nothing written, unless the file still holds `base`, or with a null one is absent. */
export async function replace(box: Box, path: string, base: string | null, text: string) {
  const now = await read(box, path);
  if (now.text === text) return true;
  if (base === null ? now.kind !== "missing" : now.text !== base) return false;
  if (!base) return overwrite(box, path, text);
  // An edit looks again inside the sandbox, so a change since the read above is not lost either.
  try {
    await box.tool("edit", { path, old_text: base, new_text: text });
    return true;
  } catch (thrown) {
    if (refusedAs(thrown, "no_match", "ambiguous_match", "file_not_found")) return false;
    throw thrown;
  }
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export async function download(box: Box, path: string): Promise<void> {
  const route = `/file/workspace/${path.split("/").map(encodeURIComponent).join("/")}`;
  await save(await box.inside("GET", route), baseName(path));
}
