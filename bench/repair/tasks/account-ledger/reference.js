export function settle(opening, entries) {
  let balance = opening;
  let declined = 0;
  for (const { kind, cents } of entries) {
    switch (kind) {
      case "deposit":
      case "refund":
        balance += cents;
        break;
      case "fee":
        balance -= cents;
        break;
      case "withdrawal":
        if (cents > balance) declined++;
        else balance -= cents;
        break;
      default:
        throw new Error(`unknown kind: ${kind}`);
    }
  }
  return { balance, declined };
}
