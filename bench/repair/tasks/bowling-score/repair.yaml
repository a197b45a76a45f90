contract: |
  Scores a complete game of ten-pin bowling from the pins felled by each roll. A strike
  scores 10 plus the next two rolls, and a spare 10 plus the next roll.
patchable: [bowling.py]
function: {module: bowling.py, name: score}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
