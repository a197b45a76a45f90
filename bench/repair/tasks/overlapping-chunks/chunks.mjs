export function* chunks(text, size, overlap) {
  if (overlap < 0 || overlap >= size) {
    throw new RangeError("bad overlap");
  }
  for (let start = 0; start < text.length; start += size - overlap) {
    yield text.slice(start, size);
    if (start + size >= text.length) return;
  }
}
