contract: |
  Given a mapping from each employee to their manager (null for the head), lists the
  managers above one employee, nearest first. An unknown employee is an error.
patchable: [managers.js]
function: {module: managers.js, name: managersOf}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
