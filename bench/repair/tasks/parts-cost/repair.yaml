contract: |
  Returns the cost of a part: its own "cost", plus the total cost of each of its "parts" (if
  it has any), all multiplied by its "quantity". The quantity is 1 when not given.
patchable: [assembly.py]
function: {module: assembly.py, name: total_cost}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
