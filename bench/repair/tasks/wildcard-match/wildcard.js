export function matches(pattern, text) {
  let at = 0;
  for (let i = 0; i < pattern.length; i++) {
    if (pattern[i] === "*") {
      if (i === pattern.length - 1) return true;
      while (at < text.length && text[at] !== pattern[i + 1]) at++;
    } else if (at < text.length && (pattern[i] === "?" || pattern[i] === text[at])) {
      at++;
    } else {
      return false;
    }
  }
  return at === text.length;
}
