function isWeekend(day) {
  return day % 7 >= 5;
}

function addWorkingDays(start, count, holidays) {
  let day = start;
  let left = count;
  while (left > 0) {
    day += 1;
    if (isWeekend(day) || holidays.includes(day)) continue;
    left -= 1;
  }
  return day;
}

module.exports = { addWorkingDays };
