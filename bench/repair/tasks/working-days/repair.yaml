contract: |
  Days are numbered from 0, which is a Monday. Returns the day that is `count` working days
  after `start`. Saturdays, Sundays and the listed holidays are not working days.
patchable: [workdays.js]
function: {module: workdays.js, name: addWorkingDays}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
