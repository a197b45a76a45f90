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

export function bytes(n: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const value = n / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${count(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

/** In cents, or to two figures where cents would say too little. */
export function money(amount: number, currency: string | null | undefined): string {
  const digits =
    amount && amount < 0.1
      ? { maximumSignificantDigits: 2 }
      : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return /^[A-Z]{3}$/.test(currency ?? "")
    ? amount.toLocaleString("en", { ...digits, style: "currency", currency: currency ?? "" })
    : `${amount.toLocaleString("en", digits)} ${currency ?? ""}`.trim();
}
