export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** The server's messages are phrases. A first word that may be a name or a path keeps its case. */
export function sentence(phrase: string): string {
  const text = phrase.trim().replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase());
  return /[.!?]$|^$/.test(text) ? text : `${text}.`;
}

export function day(time: string): string {
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "long" });
}

export function clock(time: string): string {
  return new Date(time).toLocaleTimeString(undefined, { timeStyle: "short" });
}
