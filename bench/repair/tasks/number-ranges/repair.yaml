contract: |
  Writes ascending, distinct page numbers as text such as "1-3, 5, 7-8", with each run of
  two or more consecutive pages as a range.
patchable: [ranges.js]
function: {module: ranges.js, name: summarise}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
