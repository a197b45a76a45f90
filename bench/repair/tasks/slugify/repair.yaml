contract: |
  Makes a slug from a title: its runs of ASCII letters and digits, in lower case, joined by
  single hyphens. The slug is cut to `limit` characters and never ends in a hyphen.
patchable: [slug.mjs]
function: {module: slug.mjs, name: slugify}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
