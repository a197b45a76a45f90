function hops(count, links, from, to) {
  const neighbours = Array.from({ length: count }, () => []);
  for (const [a, b] of links) {
    neighbours[a].push(b);
    neighbours[b].push(a);
  }
  const distance = new Map([[from, 0]]);
  const queue = [from];
  while (queue.length > 0) {
    const node = queue.pop();
    if (node === to) return distance.get(node);
    for (const next of neighbours[node]) {
      if (distance.has(next)) continue;
      distance.set(next, distance.get(node) + 1);
      queue.push(next);
    }
  }
  return -1;
}

module.exports = { hops };
