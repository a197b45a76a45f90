-- Who has each sandbox and agent. See sandbox/owner.h.

CREATE TABLE claims (
  name TEXT COLLATE "C" PRIMARY KEY,
  node TEXT COLLATE "C" NOT NULL
);

-- Sandboxes that a lost node may still have files or processes of.
CREATE TABLE leftovers (
  node TEXT COLLATE "C" REFERENCES nodes ON DELETE CASCADE,
  sandbox TEXT COLLATE "C",
  PRIMARY KEY (node, sandbox)
);

CREATE INDEX sandboxes_by_tie ON sandboxes (tie) WHERE tie <> '';
CREATE INDEX sandboxes_awake ON sandboxes (tenant, node) WHERE awake = 1;
CREATE INDEX sandboxes_unsaved ON sandboxes (node, saved_ms) WHERE unsaved > 0;
CREATE INDEX sandboxes_running ON sandboxes (node) WHERE awake = 1 OR pause = 1;
CREATE INDEX agents_by_tie ON agents (tie) WHERE tie <> '';

CREATE FUNCTION tie_joined() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO claims VALUES (new.tie, new.node) ON CONFLICT DO NOTHING;
  IF NOT EXISTS (SELECT FROM claims WHERE name = new.tie AND node = new.node) THEN
    RAISE 'another node has the tie %', new.tie USING ERRCODE = 'object_in_use';
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER tie_joined AFTER INSERT OR UPDATE OF tie ON sandboxes
  FOR EACH ROW WHEN (new.tie <> '') EXECUTE FUNCTION tie_joined();
CREATE TRIGGER tie_joined AFTER INSERT OR UPDATE OF tie ON agents
  FOR EACH ROW WHEN (new.tie <> '') EXECUTE FUNCTION tie_joined();

CREATE FUNCTION tie_left() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM claims WHERE name = old.tie
    AND NOT EXISTS (SELECT FROM sandboxes WHERE tie <> '' AND tie = old.tie)
    AND NOT EXISTS (SELECT FROM agents WHERE tie <> '' AND tie = old.tie);
  RETURN NULL;
END $$;
CREATE TRIGGER tie_left AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.tie <> '') EXECUTE FUNCTION tie_left();
CREATE TRIGGER tie_left AFTER DELETE ON agents
  FOR EACH ROW WHEN (old.tie <> '') EXECUTE FUNCTION tie_left();

-- A node that comes back, and one that takes from it, both lock its row. So the first finds the
-- leftover, or the second is run again and finds the lease.
CREATE FUNCTION lease_begun() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE nodes SET name = name WHERE id = new.node;
  RETURN NULL;
END $$;
CREATE TRIGGER lease_begun AFTER INSERT ON leases FOR EACH ROW EXECUTE FUNCTION lease_begun();

CREATE FUNCTION check_adrift(owner TEXT) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM nodes WHERE id = owner COLLATE "C" FOR SHARE;
  IF NOT adrift(owner) THEN
    RAISE 'node % has it, and has a lease', owner USING ERRCODE = 'object_in_use';
  END IF;
END $$;

CREATE FUNCTION sandbox_left() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF this_node() <> '' THEN
    PERFORM check_adrift(old.node);
  END IF;
  INSERT INTO leftovers SELECT id, old.id FROM nodes WHERE id = old.node ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_taken AFTER UPDATE OF node ON sandboxes
  FOR EACH ROW WHEN (new.node <> old.node) EXECUTE FUNCTION sandbox_left();
CREATE TRIGGER sandbox_buried AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.node <> this_node()) EXECUTE FUNCTION sandbox_left();

-- A move is a restore to the last save, so whatever files the new node has kept from an earlier
-- stay go first.
CREATE FUNCTION sandbox_moved() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF old.unsaved > 0 THEN
    new.recovered_ms := extract(epoch FROM now()) * 1000;
    new.recovered_from_ms := old.saved_ms;
  END IF;
  IF old.pause = 1 THEN
    new.pause := 2;
    new.processes_lost := 1;
  END IF;
  new.base := coalesce(old.saved, old.base);
  new.resetting := 1;
  new.saved := NULL;
  new.unsaved := 0;
  new.awake := 0;
  RETURN new;
END $$;
CREATE TRIGGER sandbox_moved BEFORE UPDATE OF node ON sandboxes
  FOR EACH ROW WHEN (new.node <> old.node) EXECUTE FUNCTION sandbox_moved();

CREATE FUNCTION claim_taken() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM check_adrift(old.node);
  UPDATE sandboxes SET deleted = 1, name = NULL WHERE tie <> '' AND tie = new.name AND ephemeral = 1;
  UPDATE sandboxes SET node = new.node WHERE tie <> '' AND tie = new.name;
  UPDATE agents SET node = new.node WHERE tie <> '' AND tie = new.name;
  RETURN NULL;
END $$;
CREATE TRIGGER claim_taken AFTER UPDATE OF node ON claims
  FOR EACH ROW WHEN (new.node <> old.node) EXECUTE FUNCTION claim_taken();

-- A listed checkpoint is its sandbox's save, and a restore leaves it none but its new base.
CREATE FUNCTION checkpoint_saves() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE sandboxes SET saved = new.id, saved_ms = new.created_ms WHERE id = new.sandbox AND unsaved > 0;
  RETURN NULL;
END $$;
CREATE TRIGGER checkpoint_saves AFTER UPDATE OF state ON checkpoints
  FOR EACH ROW WHEN (new.state = 'listed' AND old.state = 'draft') EXECUTE FUNCTION checkpoint_saves();

CREATE FUNCTION sandbox_restored() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  new.saved := NULL;
  new.saved_ms := extract(epoch FROM now()) * 1000;
  RETURN new;
END $$;
CREATE TRIGGER sandbox_restored BEFORE UPDATE OF base ON sandboxes
  FOR EACH ROW WHEN (new.resetting = 1) EXECUTE FUNCTION sandbox_restored();

-- Not UPDATE OF, which misses what the triggers above change.
CREATE FUNCTION save_left() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden'
    WHERE id IN (old.base, old.saved, old.saved_volume) AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER save_replaced AFTER UPDATE ON sandboxes FOR EACH ROW
  WHEN ((new.base, new.saved, new.saved_volume) IS DISTINCT FROM (old.base, old.saved, old.saved_volume))
  EXECUTE FUNCTION save_left();
CREATE TRIGGER save_abandoned AFTER DELETE ON sandboxes FOR EACH ROW
  WHEN (old.saved IS NOT NULL OR old.saved_volume IS NOT NULL) EXECUTE FUNCTION save_left();
