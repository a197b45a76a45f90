contract: |
  Totals a cart of {cents, quantity, sale} lines. A coupon takes `percent` off the lines
  that are not on sale, provided the whole cart comes to `minimum` cents or more. The
  discount is rounded down to a cent. The coupon may be null.
patchable: [cart.js]
function: {module: cart.js, name: cartTotal}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
