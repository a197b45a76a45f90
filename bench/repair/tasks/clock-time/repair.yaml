contract: |
  Writes a number of minutes after midnight as a 12-hour clock time, such as "9:05 AM" or
  "12:30 PM". A number outside 0 to 1439 is an error.
patchable: [clock.js]
function: {module: clock.js, name: twelveHour}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
