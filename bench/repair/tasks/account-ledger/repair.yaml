contract: |
  Applies {kind, cents} entries to an opening balance, and returns {balance, declined}. A
  "deposit" or "refund" adds. A "fee" always subtracts. A "withdrawal" subtracts unless it
  exceeds the balance, in which case it is counted as declined. Any other kind is an error.
patchable: [ledger.js]
function: {module: ledger.js, name: settle}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
