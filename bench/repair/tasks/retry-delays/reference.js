export const delays = (retries, baseMs, capMs) => {
  if (retries < 0) throw new RangeError("negative retries");
  const waits = [];
  for (let attempt = 0; attempt < retries; attempt++) {
    const wait = baseMs * (2 ** attempt);
    waits.push(Math.min(wait, capMs));
  }
  return waits;
};
