-- What one machine keeps in memory or in files, and a cluster must have in common.

-- See catalog/counters.h.
CREATE TABLE rates (
  name TEXT COLLATE "C" PRIMARY KEY,
  whole_ms BIGINT NOT NULL
);
CREATE TABLE seats (
  name TEXT COLLATE "C" NOT NULL,
  node TEXT COLLATE "C" NOT NULL,
  taken BIGINT NOT NULL,
  PRIMARY KEY (name, node)
);

-- The last batch that each node wrote, so that one whose reply was lost is not written twice.
CREATE TABLE audit_batches (
  node TEXT COLLATE "C" PRIMARY KEY,
  batch TEXT COLLATE "C" NOT NULL
);

-- One row: until when some node was there to count. See catalog/figures.h.
CREATE TABLE watch (until_ms BIGINT NOT NULL);
INSERT INTO watch VALUES (0);

-- See catalog/vault.h.
CREATE TABLE vault (
  path TEXT COLLATE "C" PRIMARY KEY,
  edition BIGINT NOT NULL,
  content TEXT COLLATE "C" NOT NULL
);
