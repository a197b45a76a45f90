contract: |
  Returns the fewest rooms that can hold all the [start, end] meetings. A room is free again
  at the moment its meeting ends.
patchable: [rooms.py]
function: {module: rooms.py, name: rooms_needed}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
