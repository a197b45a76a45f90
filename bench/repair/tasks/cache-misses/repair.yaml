contract: |
  Counts the misses of a least-recently-used cache that holds `capacity` keys and starts
  empty, over a sequence of requests.
patchable: [cache.py]
function: {module: cache.py, name: count_misses}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
