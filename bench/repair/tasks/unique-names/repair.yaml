contract: |
  Gives each file, in order, a name that no earlier file was given: its own if that is free,
  or else the first free one of "name (1)", "name (2)" and so on.
patchable: [filenames.py]
function: {module: filenames.py, name: unique_names}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
