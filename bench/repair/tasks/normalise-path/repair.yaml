contract: |
  Normalises an absolute path: repeated and trailing slashes and "." are dropped, and ".."
  goes up one directory. The parent of the root is the root. A relative path is an error.
patchable: [paths.py]
function: {module: paths.py, name: normalise}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
