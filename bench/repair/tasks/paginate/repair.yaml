contract: |
  Describes one page of `total` items, `size` to a page, as {pages, offset, count, hasNext}.
  Pages count from 1 and offsets from 0. There is always at least one page. A page that does
  not exist is an error.
patchable: [paginate.js]
function: {module: paginate.js, name: paginate}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
