const UNITS = ["B", "KiB", "MiB", "GiB"];

exports.formatBytes = (bytes) => {
  if (bytes < 0) throw new RangeError("negative size");
  let value = bytes;
  let unit = 0;
  while (value >= 1024 && unit < UNITS.length - 1) {
    value /= 1024;
    unit++;
  }
  return `${unit === 0 ? value : value.toFixed(1)} ${UNITS[unit]}`;
};
