-- The nodes and their leases. See cluster/cluster.h. A table whose comment is 'unfenced' can be
-- changed without a lease.

-- One row, made by the first node, which ties data directories to this database.
CREATE TABLE cluster (
  one boolean PRIMARY KEY DEFAULT true CHECK (one),
  id TEXT COLLATE "C" NOT NULL,
  shared boolean NOT NULL
);
COMMENT ON TABLE cluster IS 'unfenced';

CREATE TABLE nodes (
  id TEXT COLLATE "C" PRIMARY KEY,
  name TEXT COLLATE "C" NOT NULL DEFAULT '',
  address TEXT COLLATE "C" NOT NULL DEFAULT '',
  version TEXT COLLATE "C" NOT NULL DEFAULT '',
  last_fence BIGINT NOT NULL DEFAULT 0,
  started_ms BIGINT NOT NULL DEFAULT 0,
  seen_ms BIGINT NOT NULL DEFAULT 0, -- of the last renewal, once the lease has gone
  drained INTEGER NOT NULL DEFAULT 0,
  draining INTEGER NOT NULL DEFAULT 0,
  awake BIGINT NOT NULL DEFAULT 0,
  max_instances BIGINT NOT NULL DEFAULT 0,
  disk_full INTEGER NOT NULL DEFAULT 0
);
COMMENT ON TABLE nodes IS 'unfenced';

CREATE SEQUENCE fences;

-- Every change reads this table, so all but renewals, which are not SERIALIZABLE, keep out of it.
CREATE TABLE leases (
  fence BIGINT PRIMARY KEY DEFAULT nextval('fences'),
  node TEXT COLLATE "C" NOT NULL UNIQUE,
  expires timestamptz NOT NULL,
  length_ms BIGINT NOT NULL DEFAULT 0,
  place TEXT COLLATE "C" NOT NULL DEFAULT '', -- see struct lease
  key_digest TEXT COLLATE "C" NOT NULL DEFAULT '',
  objects TEXT COLLATE "C" NOT NULL DEFAULT ''
) WITH (fillfactor = 50);
COMMENT ON TABLE leases IS 'unfenced';

CREATE FUNCTION epoch_ms(moment timestamptz) RETURNS BIGINT LANGUAGE sql STABLE
  RETURN floor(extract(epoch FROM moment) * 1000);
