contract: |
  Splits a sum of cents in proportion to positive weights. Shares are rounded down, then the
  cents left over go one each to the shares with the largest remainders, earlier ones first
  on a tie. No weights is an error.
patchable: [bill.py]
function: {module: bill.py, name: split_bill}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
