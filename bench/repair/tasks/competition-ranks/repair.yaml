contract: |
  Ranks players by score, highest first, and returns a mapping from name to rank. Equal
  scores share a rank, and the next ranks are skipped, as in 1, 2, 2, 4.
patchable: [ranks.py]
function: {module: ranks.py, name: ranks}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
