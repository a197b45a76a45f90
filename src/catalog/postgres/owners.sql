-- Who has each sandbox and agent. See sandbox/owner.h.

CREATE TABLE claims (
  name TEXT COLLATE "C" PRIMARY KEY,
  node TEXT COLLATE "C" NOT NULL
);

CREATE INDEX sandboxes_by_tie ON sandboxes (tie) WHERE tie <> '';
CREATE INDEX sandboxes_awake ON sandboxes (tenant, node) WHERE awake = 1;
CREATE INDEX sandboxes_unsaved ON sandboxes (node, saved_ms) WHERE unsaved = 1;
CREATE INDEX sandboxes_by_node ON sandboxes (node);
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

-- What the old node has of its files counts for nothing, and nor does what the new one may have
-- kept from an earlier stay: this is a restore to the last save.
CREATE FUNCTION move_sandbox(moved TEXT, onto TEXT) RETURNS void LANGUAGE sql AS $$
  UPDATE sandboxes SET
    node = onto, awake = 0, unsaved = 0, resetting = 1, base = coalesce(saved, base), saved = NULL,
    deleted = greatest(deleted, sign(ephemeral + pooled)::integer),
    name = CASE WHEN ephemeral + pooled = 0 THEN name END,
    pause = CASE WHEN pause = 1 THEN 2 ELSE pause END,
    processes_lost = CASE WHEN pause = 1 THEN 1 ELSE processes_lost END,
    recovered_ms = CASE WHEN unsaved = 1
      THEN (extract(epoch FROM now()) * 1000)::bigint ELSE recovered_ms END,
    recovered_from_ms = CASE WHEN unsaved = 1
      THEN greatest(saved_ms, created_ms) ELSE recovered_from_ms END
  WHERE id = moved
$$;

CREATE FUNCTION claim_taken() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM move_sandbox(id, new.node) FROM sandboxes WHERE tie <> '' AND tie = new.name;
  UPDATE agents SET node = new.node WHERE tie <> '' AND tie = new.name;
  RETURN NULL;
END $$;
CREATE TRIGGER claim_taken AFTER UPDATE OF node ON claims
  FOR EACH ROW WHEN (new.node <> old.node) EXECUTE FUNCTION claim_taken();
