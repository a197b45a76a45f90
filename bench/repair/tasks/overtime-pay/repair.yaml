contract: |
  Returns a week's pay from the hours worked on each day. Hours over 8 in a day are
  overtime, and so are the other hours once they pass 40 in the week. Overtime pays 1.5
  times the rate. A day outside 0 to 24 hours is an error.
patchable: [payroll.py]
function: {module: payroll.py, name: weekly_pay}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.0001
