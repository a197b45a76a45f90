const trimHyphens = (text) => text.replace(/^-+|-+$/g, "");

export function slugify(title, limit) {
  const lower = title.toLowerCase();
  const joined = lower.replace(/[^a-z0-9]+/g, "-");
  const cut = trimHyphens(joined).slice(0, limit);
  return trimHyphens(cut);
}
