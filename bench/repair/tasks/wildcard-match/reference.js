export function matches(pattern, text) {
  if (pattern === "") return text === "";
  const rest = pattern.slice(1);
  if (pattern[0] === "*") {
    return matches(rest, text) || (text !== "" && matches(pattern, text.slice(1)));
  }
  if (text === "") return false;
  return (pattern[0] === "?" || pattern[0] === text[0]) && matches(rest, text.slice(1));
}
