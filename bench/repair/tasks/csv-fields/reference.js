function fields(line) {
  const out = [""];
  let quoted = false;
  for (let i = 0; i < line.length; i++) {
    if (quoted && line.startsWith('""', i)) out[out.length - 1] += line[i++];
    else if (line[i] === '"') quoted = !quoted;
    else if (line[i] === "," && !quoted) out.push("");
    else out[out.length - 1] += line[i];
  }
  return out;
}

module.exports = { fields };
