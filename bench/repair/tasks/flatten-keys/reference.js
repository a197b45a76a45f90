function isBranch(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function flatten(tree, prefix = "") {
  const flat = {};
  for (const [key, value] of Object.entries(tree)) {
    const path = prefix ? `${prefix}.${key}` : key;
    if (isBranch(value)) Object.assign(flat, flatten(value, path));
    else flat[path] = value;
  }
  return flat;
}
