contract: |
  quote(subtotalCents, express) prices the delivery of an order and returns
  {subtotalCents, deliveryCents, expressCents, totalCents}.
  Delivery costs 499 cents, and is free from 5,000 cents.
  Express adds a surcharge of 799 cents, even when delivery is free.
  It throws when the subtotal is negative or not a whole number.
instructions: Use integer cents.
patchable: [quote.js]
function: {module: quote.js, name: quote}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
preview:
  title: Your order
  rows:
    Subtotal: "{subtotalCents|cents}"
    Delivery: "{deliveryCents|cents}"
    Express: "{expressCents|cents}"
    Total: "{totalCents|cents}"
