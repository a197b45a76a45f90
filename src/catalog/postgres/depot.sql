-- What the bucket holds. See sandbox/depot/depot.h and catalog/depot.h.

-- One row. Its id is part of every key, so clusters that share a prefix never meet.
CREATE TABLE depot (
  id TEXT COLLATE "C" PRIMARY KEY
);

CREATE TABLE depot_packs (
  id TEXT COLLATE "C" PRIMARY KEY,
  tenant TEXT COLLATE "C" NOT NULL,
  bytes BIGINT NOT NULL,
  index_bytes BIGINT NOT NULL,
  index_hash TEXT COLLATE "C" NOT NULL,
  damaged BIGINT NOT NULL DEFAULT 0,
  put TEXT COLLATE "C", -- of which it is a draft; NULL once a root has needed it
  node TEXT COLLATE "C" NOT NULL DEFAULT this_node(),
  created timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX depot_drafts ON depot_packs (put) WHERE put IS NOT NULL;

CREATE TABLE depot_roots (
  id TEXT COLLATE "C" PRIMARY KEY,
  tenant TEXT COLLATE "C" NOT NULL,
  tree TEXT COLLATE "C" NOT NULL,
  parent TEXT COLLATE "C" NOT NULL,
  objects BIGINT NOT NULL
);

-- The second key is what makes collection safe: a pack that is needed cannot leave its table, and
-- one that has left cannot be needed.
CREATE TABLE depot_needs (
  root TEXT COLLATE "C" NOT NULL REFERENCES depot_roots ON DELETE CASCADE,
  pack TEXT COLLATE "C" NOT NULL REFERENCES depot_packs,
  runs TEXT COLLATE "C" NOT NULL,
  PRIMARY KEY (root, pack)
);
CREATE INDEX depot_needs_by_pack ON depot_needs (pack);

-- Packs that some root has ceased to need, so that collection need not look at the rest.
CREATE TABLE depot_loose (
  serial BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  pack TEXT COLLATE "C" NOT NULL
);

-- Packs to delete from the bucket. A draft is deleted twice, since its upload may yet arrive.
CREATE TABLE depot_trash (
  id TEXT COLLATE "C" PRIMARY KEY,
  bytes BIGINT NOT NULL,
  twice BIGINT NOT NULL,
  due timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX depot_trash_by_due ON depot_trash (due);
