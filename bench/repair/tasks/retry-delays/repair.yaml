contract: |
  Lists the waits before each of `retries` retries. The first is `baseMs`, each is twice the
  one before, and none is above `capMs`. A negative number of retries is an error.
patchable: [backoff.js]
function: {module: backoff.js, name: delays}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
