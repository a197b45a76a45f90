function paginate(total, size, page) {
  const pages = Math.max(1, Math.ceil(total / size));
  if (page < 1 || page > pages) {
    throw new RangeError("no such page");
  }
  const offset = (page - 1) * size;
  const count = Math.min(size, total - offset);
  return { pages, offset, count, hasNext: page < pages };
}

module.exports = { paginate };
