contract: |
  Multiplies two non-empty matrices, each given as a list of rows. It throws when their
  shapes do not fit.
patchable: [matrix.js]
function: {module: matrix.js, name: multiply}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
