function parse(version) {
  return version.split(".").map(Number);
}

exports.compareVersions = function (left, right) {
  const a = parse(left);
  const b = parse(right);
  for (let i = 0; i < Math.min(a.length, b.length); i++) {
    const x = a[i] ?? 0;
    const y = b[i] ?? 0;
    if (x !== y) return x < y ? -1 : 1;
  }
  return 0;
};
