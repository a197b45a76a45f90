contract: |
  Merges [start, end] bookings, given in any order, into the fewest ranges that cover the
  same time, sorted by start. Bookings that touch are merged.
patchable: [bookings.py]
function: {module: bookings.py, name: merge_bookings}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
