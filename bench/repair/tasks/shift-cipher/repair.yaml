contract: |
  Moves each ASCII letter along the alphabet by any whole number of places, wrapping round
  and keeping its case. Other characters stay as they are.
patchable: [cipher.js]
function: {module: cipher.js, name: shift}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
