contract: |
  Returns the area of a simple polygon from its [x, y] corners, given in order in either
  direction. Fewer than three corners is an error.
patchable: [polygon.mjs]
function: {module: polygon.mjs, name: area}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.000001
