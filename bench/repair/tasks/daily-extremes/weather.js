export function extremes(readings) {
  const days = {};
  for (const { day, celsius } of readings) {
    days[day] ??= { low: 0, high: 0 };
    const range = days[day];
    if (celsius < range.low) range.low = celsius;
    if (celsius > range.high) range.high = celsius;
  }
  return days;
}
