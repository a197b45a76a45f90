contract: |
  badge(on_hand, reserved) returns {state, label, available} for a product page.
  The available units are those on hand that are not reserved, and never fewer than 0.
  With none available, the state is "out" and the label "Out of stock".
  With 1 to 5 available, the state is "low" and the label "Only N left".
  With more, the state is "in" and the label "In stock".
  It raises an error when either count is negative.
patchable: [badge.py]
function: {module: badge.py, name: badge}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
preview:
  title: Product page
  badge: "{label}"
  tone: "{state}"
  tones: {good: in, warn: low, bad: out}
  rows:
    Available: "{available}"
