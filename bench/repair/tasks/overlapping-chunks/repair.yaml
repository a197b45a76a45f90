contract: |
  Yields pieces of the text, each `size` characters long and sharing `overlap` characters
  with the one before. It stops with the first piece that reaches the end, which may be
  shorter. An empty text yields nothing. It throws unless 0 <= overlap < size.
patchable: [chunks.mjs]
function: {module: chunks.mjs, name: chunks}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
