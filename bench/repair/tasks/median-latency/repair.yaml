contract: |
  Returns the median of the samples; with an even count, that is the mean of the middle two.
  No samples is an error.
patchable: [median.js]
function: {module: median.js, name: median}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.000001
