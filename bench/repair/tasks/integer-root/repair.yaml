contract: |
  Returns the largest whole number whose k-th power is at most n. It raises an error unless
  n >= 0 and k >= 1.
patchable: [roots.py]
function: {module: roots.py, name: integer_root}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
