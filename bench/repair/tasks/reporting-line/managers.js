function managersOf(managers, employee) {
  if (!Object.hasOwn(managers, employee)) {
    throw new Error("unknown employee");
  }
  let boss = managers[employee];
  const chain = new Set();
  while (boss !== null) {
    chain.add(boss);
    boss = managers[employee];
  }
  return [...chain];
}

module.exports = { managersOf };
