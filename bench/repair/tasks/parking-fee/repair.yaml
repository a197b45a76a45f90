contract: |
  Returns the fee in cents for a stay in minutes. Stays of up to 15 minutes are free.
  Otherwise each full 24 hours costs 1800, and the rest costs 250 for each hour begun, up to
  1800. A negative stay is an error.
patchable: [parking.js]
function: {module: parking.js, name: parkingFee}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
