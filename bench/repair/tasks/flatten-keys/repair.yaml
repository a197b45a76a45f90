contract: |
  Flattens nested objects into one object whose keys are the paths joined by dots. Arrays
  and null are values like any other. An empty object adds no key.
patchable: [flatten.mjs]
function: {module: flatten.mjs, name: flatten}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
