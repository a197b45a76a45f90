const K = 32;

function expected(own, other) {
  return 1 / (1 + 10 ** ((other - own) / 400));
}

export function updateRatings(first, second, score) {
  if (![0, 0.5, 1].includes(score)) throw new RangeError("bad score");
  const newFirst = first + K * (score - expected(first, second));
  const newSecond = second + K * (1 - score - expected(second, first));
  return [newFirst, newSecond];
}
