contract: |
  Yields a (character, count) pair for each run of equal characters in the text, in order.
patchable: [runs.py]
function: {module: runs.py, name: run_lengths}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
