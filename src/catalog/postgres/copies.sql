-- Which checkpoints and layers each node has pinned, and has copies of. See catalog/copies.h.

-- The pins of a node that is lost count for nothing.
CREATE TABLE pins (
  id TEXT COLLATE "C" NOT NULL,
  node TEXT COLLATE "C" NOT NULL DEFAULT this_node(),
  PRIMARY KEY (id, node)
);
CREATE INDEX pins_by_node ON pins (node);

CREATE FUNCTION pin_taken() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO pins (id) VALUES (new.id) ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER draft_pinned AFTER INSERT ON checkpoints
  FOR EACH ROW WHEN (new.state = 'draft') EXECUTE FUNCTION pin_taken();
CREATE TRIGGER draft_pinned AFTER INSERT ON layers
  FOR EACH ROW WHEN (new.state = 'draft') EXECUTE FUNCTION pin_taken();
CREATE TRIGGER layer_pinned AFTER UPDATE OF holds ON layers
  FOR EACH ROW WHEN (new.holds > old.holds) EXECUTE FUNCTION pin_taken();

CREATE FUNCTION pins_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM pins WHERE id = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER pins_forgotten AFTER DELETE ON checkpoints
  FOR EACH ROW EXECUTE FUNCTION pins_forgotten();
CREATE TRIGGER pins_forgotten AFTER DELETE ON layers
  FOR EACH ROW EXECUTE FUNCTION pins_forgotten();

-- Each node writes its own, a moment after the fact.
CREATE TABLE copies (
  id TEXT COLLATE "C" NOT NULL,
  node TEXT COLLATE "C" NOT NULL DEFAULT this_node(),
  PRIMARY KEY (id, node)
);
CREATE INDEX copies_by_node ON copies (node);

-- A takeover lays a sandbox on its save, so its head can be neither listed nor its base.
CREATE FUNCTION head_left() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.head AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER head_left AFTER UPDATE OF head OR DELETE ON sandboxes
  FOR EACH ROW WHEN (old.head IS NOT NULL) EXECUTE FUNCTION head_left();

-- A save is a copy of files that count against the tenant's disk already, so it counts for nothing.
-- What it added to the store is owed, and goes to the next checkpoint that is listed, which finds
-- it all there; or to the save itself, once the sandbox lies on that and has no files of its own.
CREATE TABLE save_debts (
  sandbox TEXT COLLATE "C" PRIMARY KEY,
  bytes BIGINT NOT NULL
);

CREATE FUNCTION defer_charge(debtor TEXT, save TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  charge BIGINT := (SELECT stored FROM checkpoints WHERE id = save AND state = 'hidden');
BEGIN
  IF charge > 0 THEN
    UPDATE checkpoints SET stored = 0 WHERE id = save;
    INSERT INTO save_debts VALUES (debtor, charge)
      ON CONFLICT (sandbox) DO UPDATE SET bytes = save_debts.bytes + excluded.bytes;
  END IF;
END $$;

CREATE FUNCTION collect_debt(debtor TEXT) RETURNS BIGINT LANGUAGE sql AS $$
  WITH paid AS (DELETE FROM save_debts WHERE sandbox = debtor RETURNING bytes)
  SELECT coalesce(sum(bytes), 0)::bigint FROM paid
$$;

CREATE FUNCTION save_uncharged() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF new.saved IS DISTINCT FROM old.saved AND new.saved IS DISTINCT FROM new.base THEN
    PERFORM defer_charge(new.id, new.saved);
  END IF;
  IF new.saved_volume IS DISTINCT FROM old.saved_volume THEN
    UPDATE checkpoints SET stored = 0 WHERE id = new.saved_volume;
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER save_uncharged AFTER UPDATE OF saved, saved_volume ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION save_uncharged();

-- One that is deleted while it serves as a save is only that from then on.
CREATE FUNCTION save_unlisted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM sandboxes WHERE id = new.sandbox AND saved = new.id)
     AND NOT EXISTS (SELECT FROM sandboxes WHERE base = new.id) THEN
    PERFORM defer_charge(new.sandbox, new.id);
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER save_unlisted AFTER UPDATE OF state ON checkpoints
  FOR EACH ROW WHEN (old.state = 'listed' AND new.state = 'hidden')
  EXECUTE FUNCTION save_unlisted();

CREATE FUNCTION debt_inherited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  new.stored := new.stored + least(collect_debt(new.sandbox), greatest(new.bytes - new.stored, 0));
  RETURN new;
END $$;
CREATE TRIGGER debt_inherited BEFORE UPDATE OF state ON checkpoints
  FOR EACH ROW WHEN (old.state = 'draft' AND new.state = 'listed')
  EXECUTE FUNCTION debt_inherited();

-- The save that it lay on before is about to go, and hands its charge on too.
CREATE FUNCTION debt_settled() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  owed BIGINT := collect_debt(old.id);
BEGIN
  IF TG_OP = 'UPDATE' AND new.base = old.saved THEN
    owed := owed + coalesce((SELECT stored FROM checkpoints
      WHERE id = old.base AND sandbox = old.id AND state <> 'listed'), 0);
    UPDATE checkpoints SET stored = greatest(stored, least(stored + owed, bytes))
      WHERE id = new.base AND state <> 'listed';
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER debt_settled AFTER UPDATE ON sandboxes
  FOR EACH ROW WHEN (new.base IS DISTINCT FROM old.base) EXECUTE FUNCTION debt_settled();
CREATE TRIGGER debt_forgiven AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.saved IS NOT NULL) EXECUTE FUNCTION debt_settled();
