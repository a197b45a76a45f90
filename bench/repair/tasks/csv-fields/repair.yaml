contract: |
  Splits one well-formed CSV line into its fields. A field in double quotes may hold commas,
  and two double quotes inside it stand for one.
patchable: [csv.cjs]
function: {module: csv.cjs, name: fields}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
