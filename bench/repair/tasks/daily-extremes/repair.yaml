contract: |
  Groups {day, celsius} readings by day, and returns a mapping from each day to its {low,
  high}.
patchable: [weather.js]
function: {module: weather.js, name: extremes}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
