-- The nodes and their leases. See cluster/cluster.h. A table whose comment is 'unfenced' can be
-- changed without a lease.

CREATE TABLE nodes (
  id TEXT COLLATE "C" PRIMARY KEY,
  name TEXT COLLATE "C" NOT NULL DEFAULT '',
  address TEXT COLLATE "C" NOT NULL DEFAULT ''
);
COMMENT ON TABLE nodes IS 'unfenced';

CREATE TABLE leases (
  fence BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  node TEXT COLLATE "C" NOT NULL UNIQUE,
  expires timestamptz NOT NULL
);
COMMENT ON TABLE leases IS 'unfenced';
