-- What runs, agents and apps need to go from node to node.

CREATE INDEX runs_unended ON runs (node) WHERE state = 'running';
CREATE INDEX releases_unfinished ON releases (node) WHERE state = 'deploying';
CREATE INDEX agents_unrestored ON agents (node) WHERE unrestored = 1;

CREATE TRIGGER tie_changed AFTER UPDATE OF tie ON agents
  FOR EACH ROW WHEN (old.tie <> '') EXECUTE FUNCTION tie_left();

-- Sandboxes whose apps were running when their node was lost or drained. See catalog/apps.h.
CREATE TABLE revivals (
  sandbox TEXT COLLATE "C" PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE
);

-- Only if its node is lost does another mark a sandbox as asleep.
CREATE FUNCTION apps_cut_off() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO revivals SELECT sandbox FROM apps WHERE sandbox = new.id LIMIT 1
    ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER apps_cut_off AFTER UPDATE OF awake, node ON sandboxes
  FOR EACH ROW WHEN (old.awake = 1 AND new.awake = 0 AND old.node <> this_node())
  EXECUTE FUNCTION apps_cut_off();
