export function multiply(a, b) {
  if (a[0].length !== b.length) {
    throw new Error("shapes do not fit");
  }
  const product = [];
  for (let i = 0; i < a.length; i++) {
    const row = [];
    for (let j = 0; j < b[0].length; j++) {
      let sum = 0;
      for (let k = 0; k < b.length; k++) {
        sum += a[i][k] * b[j][k];
      }
      row.push(sum);
    }
    product.push(row);
  }
  return product;
}
