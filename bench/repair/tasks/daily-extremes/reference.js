export function extremes(readings) {
  const days = {};
  for (const { day, celsius } of readings) {
    days[day] ??= { low: celsius, high: celsius };
    const range = days[day];
    if (celsius < range.low) range.low = celsius;
    if (celsius > range.high) range.high = celsius;
  }
  return days;
}
