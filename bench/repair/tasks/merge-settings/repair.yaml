contract: |
  Lays overrides over default settings. Where both have a mapping under a key, the two are
  merged in the same way. An override of null is ignored; any other override replaces it.
patchable: [settings.py]
function: {module: settings.py, name: merge}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
