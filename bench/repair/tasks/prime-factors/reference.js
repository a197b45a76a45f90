export function* primeFactors(number) {
  if (number < 1) throw new RangeError("must be positive");
  let rest = number;
  for (let factor = 2; factor * factor <= rest; factor++) {
    while (rest % factor === 0) {
      yield factor;
      rest /= factor;
    }
  }
  if (rest > 1) yield rest;
}
