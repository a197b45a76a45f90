export function area(corners) {
  if (corners.length < 3) throw new RangeError("not a polygon");
  let twice = 0;
  corners.forEach(([x1, y1], i) => {
    const [x2, y2] = corners[(i + 1) % corners.length];
    twice += x1 * y2 - x2 * y1;
  });
  return twice / 2;
}
