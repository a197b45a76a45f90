contract: |
  Returns the mean and the sample standard deviation of the values. Fewer than two values is
  an error.
patchable: [spread.py]
function: {module: spread.py, name: spread}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.000001
