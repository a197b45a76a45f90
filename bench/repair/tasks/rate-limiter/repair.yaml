contract: |
  Given request times in ascending order, says for each whether it is admitted. A request is
  admitted when fewer than `limit` admitted requests happened less than `window` seconds
  before it.
patchable: [limiter.py]
function: {module: limiter.py, name: admit}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
