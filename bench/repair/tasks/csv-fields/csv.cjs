function fields(line) {
  const out = [];
  for (const raw of line.split(",")) {
    const quoted = raw.startsWith('"') && raw.endsWith('"');
    out.push(quoted ? raw.slice(1, -1).replaceAll('""', '"') : raw);
  }
  return out;
}

module.exports = { fields };
