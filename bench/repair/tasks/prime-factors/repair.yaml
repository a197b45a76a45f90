contract: |
  Yields the prime factors of a whole number in ascending order, with repeats. 1 has none. A
  number below 1 is an error.
patchable: [factors.mjs]
function: {module: factors.mjs, name: primeFactors}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
