function rotate(char, first, places) {
  const base = first.charCodeAt(0);
  const index = char.charCodeAt(0) - base;
  return String.fromCharCode(base + ((((index + places) % 26) + 26) % 26));
}

function shift(text, places) {
  let out = "";
  for (const char of text) {
    if (char >= "a" && char <= "z") out += rotate(char, "a", places);
    else if (char >= "A" && char <= "Z") out += rotate(char, "A", places);
    else out += char;
  }
  return out;
}

module.exports = { shift };
