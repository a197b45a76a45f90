contract: |
  Returns two players' new Elo ratings, unrounded, after a game in which the first scored 1,
  0.5 or 0. The scale is 400 points and the K-factor is 32. Any other score is an error.
patchable: [elo.js]
function: {module: elo.js, name: updateRatings}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.0001
