contract: |
  Returns the tax on an income. The first 12,000 is free, the part up to 50,000 is taxed at
  20%, the part up to 125,000 at 40% and the rest at 45%. A negative income is an error.
patchable: [tax.py]
function: {module: tax.py, name: income_tax}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.0001
