/** Addresses are `#/section/more/segments?query`, so the server has one page to serve. */
import { useLayoutEffect, useState } from "preact/hooks";
import type { Identity } from "./api";

export interface Address {
  segments: string[];
  query: URLSearchParams;
}

/** What a section's page is given. `segments` are those after the section's own, decoded. */
export interface PageProps extends Address {
  me: Identity;
}

/** href("sandboxes", id, "files") */
export function href(...segments: (string | number)[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function go(to: string, { replace = false } = {}): void {
  if (replace) location.replace(to);
  else location.hash = to;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export function useAddress(): Address {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [, route = "", query] = /^#?([^?]*)(.*)/.exec(hash) ?? [];
  return {
    segments: route.split("/").filter(Boolean).map(decode),
    query: new URLSearchParams(query),
  };
}
