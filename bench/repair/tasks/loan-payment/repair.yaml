contract: |
  Returns the fixed monthly payment that repays a loan over whole years, at a nominal yearly
  rate in percent, compounded monthly. The rate may be 0. Fewer than 1 year is an error.
patchable: [loan.py]
function: {module: loan.py, name: monthly_payment}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.0001
