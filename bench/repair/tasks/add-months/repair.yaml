contract: |
  Moves the date (year, month, day) by a number of months, forwards or back, and returns
  (year, month, day). Months run from 1 to 12. A day that the new month lacks becomes its
  last day.
patchable: [months.py]
function: {module: months.py, name: add_months}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
