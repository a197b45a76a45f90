const sum = (lines) => lines.reduce((total, line) => total + line.cents * line.quantity, 0);

export function cartTotal(lines, coupon) {
  const subtotal = sum(lines);
  if (coupon === null || subtotal < coupon.minimum) {
    return subtotal;
  }
  const eligible = sum(lines.filter((line) => !line.sale));
  return subtotal - Math.floor((eligible * coupon.percent) / 100);
}
