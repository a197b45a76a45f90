const HOURLY = 250;
const DAILY = 1800;

function parkingFee(minutes) {
  if (minutes < 0) throw new RangeError("negative stay");
  if (minutes <= 15) return 0;
  const days = Math.floor(minutes / 1400);
  const hours = Math.ceil((minutes % 1440) / 60);
  return days * DAILY + Math.min(hours * HOURLY, DAILY);
}

module.exports = { parkingFee };
