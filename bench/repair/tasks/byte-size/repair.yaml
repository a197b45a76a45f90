contract: |
  Writes a size in the largest of B, KiB, MiB and GiB that gives a number of at least 1.
  Bytes are whole ("0 B", "512 B"); the other units have one decimal ("1.5 KiB"). A negative
  size is an error.
patchable: [bytes.cjs]
function: {module: bytes.cjs, name: formatBytes}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
