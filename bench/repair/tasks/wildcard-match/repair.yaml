contract: |
  Says whether the whole text matches a pattern, in which "?" stands for any one character
  and "*" for any run of characters, even an empty one.
patchable: [wildcard.js]
function: {module: wildcard.js, name: matches}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
