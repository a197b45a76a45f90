contract: |
  Returns the mean of every run of `width` consecutive values, in order. A width below 1 is
  an error.
patchable: [smoothing.py]
function: {module: smoothing.py, name: moving_average}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.000001
