contract: |
  Returns the name of a spreadsheet column: 1 is A, 26 is Z, 27 is AA, and so on. A number
  below 1 is an error.
patchable: [columns.py]
function: {module: columns.py, name: column_name}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
