const FREE_FROM_CENTS = 5000;
const DELIVERY_CENTS = 499;
const EXPRESS_CENTS = 799;

export function quote(subtotalCents, express) {
  if (!Number.isInteger(subtotalCents) || subtotalCents < 0) {
    throw new RangeError("the subtotal must be a whole number of cents, zero or more");
  }
  const deliveryCents = subtotalCents > FREE_FROM_CENTS ? 0 : DELIVERY_CENTS;
  const expressCents = express ? EXPRESS_CENTS : 0;
  const totalCents = subtotalCents + deliveryCents + expressCents;
  return { subtotalCents, deliveryCents, expressCents, totalCents };
}
