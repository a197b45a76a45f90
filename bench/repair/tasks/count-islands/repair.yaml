contract: |
  Counts the groups of "#" cells, joined horizontally or vertically, in a rectangular map
  given as a non-empty list of strings.
patchable: [islands.py]
function: {module: islands.py, name: count_islands}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
