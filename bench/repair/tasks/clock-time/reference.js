export function twelveHour(minutes) {
  if (minutes < 0 || minutes >= 24 * 60) {
    throw new RangeError("not a time of day");
  }
  const hour = Math.floor(minutes / 60);
  const suffix = hour >= 12 ? "PM" : "AM";
  const shown = hour % 12 || 12;
  return `${shown}:${String(minutes % 60).padStart(2, "0")} ${suffix}`;
}
