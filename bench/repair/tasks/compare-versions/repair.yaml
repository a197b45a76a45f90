contract: |
  Compares two dotted version numbers part by part, and returns -1, 0 or 1 as the first is
  older, the same or newer. Missing parts count as 0.
patchable: [versions.cjs]
function: {module: versions.cjs, name: compareVersions}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
