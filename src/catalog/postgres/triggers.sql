-- The triggers that SQLite has too: see sqlite/schema.c.

CREATE FUNCTION sandbox_added() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO sandbox_labels SELECT new.id, key, value, new.tenant, new.created_ms FROM
    json_each(new.metadata);
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_added AFTER INSERT ON sandboxes
  FOR EACH ROW WHEN (new.metadata <> '{}') EXECUTE FUNCTION sandbox_added();

CREATE FUNCTION sandbox_relabelled() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM sandbox_labels WHERE id = old.id;
  INSERT INTO sandbox_labels SELECT new.id, key, value, new.tenant, new.created_ms FROM
    json_each(new.metadata);
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_relabelled AFTER UPDATE OF metadata ON sandboxes
  FOR EACH ROW WHEN ((new.metadata, new.created_ms) <> (old.metadata, old.created_ms))
  EXECUTE FUNCTION sandbox_relabelled();

CREATE FUNCTION sandbox_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM sandbox_labels WHERE id = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_forgotten AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.metadata <> '{}') EXECUTE FUNCTION sandbox_forgotten();

CREATE FUNCTION checkpoint_listed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE sandboxes SET head = new.id WHERE id = new.sandbox;
  RETURN NULL;
END $$;
CREATE TRIGGER checkpoint_listed AFTER UPDATE OF state ON checkpoints
  FOR EACH ROW WHEN (new.state = 'listed') EXECUTE FUNCTION checkpoint_listed();

CREATE FUNCTION checkpoint_unlisted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE sandboxes SET head = coalesce((SELECT id FROM checkpoints WHERE id = (SELECT parent FROM
    checkpoints WHERE id = old.id) AND sandbox = sandboxes.id), base) WHERE head = old.id AND (base
    IS NULL OR base <> old.id);
  UPDATE checkpoints SET parent = (SELECT parent FROM checkpoints WHERE id = old.id) WHERE parent =
    old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER checkpoint_unlisted AFTER UPDATE OF state ON checkpoints
  FOR EACH ROW WHEN (old.state = 'listed') EXECUTE FUNCTION checkpoint_unlisted();

CREATE FUNCTION base_left() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.base AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER base_left AFTER UPDATE OF base ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION base_left();

CREATE FUNCTION base_abandoned() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.base AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER base_abandoned AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.base IS NOT NULL) EXECUTE FUNCTION base_abandoned();

CREATE FUNCTION sandbox_measured() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tenant_usage VALUES (new.tenant, new.disk_bytes - old.disk_bytes, new.disk_files -
    old.disk_files) ON CONFLICT (tenant) DO UPDATE SET bytes = tenant_usage.bytes + excluded.bytes,
    files = tenant_usage.files + excluded.files;
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_measured AFTER UPDATE OF disk_bytes, disk_files ON sandboxes
  FOR EACH ROW WHEN ((new.disk_bytes, new.disk_files) <> (old.disk_bytes, old.disk_files))
  EXECUTE FUNCTION sandbox_measured();

CREATE FUNCTION sandbox_uncounted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE tenant_usage SET bytes = bytes - old.disk_bytes, files = files - old.disk_files WHERE
    tenant = old.tenant;
  RETURN NULL;
END $$;
CREATE TRIGGER sandbox_uncounted AFTER DELETE ON sandboxes
  FOR EACH ROW WHEN (old.disk_files > 0) EXECUTE FUNCTION sandbox_uncounted();

CREATE FUNCTION checkpoint_counted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tenant_usage VALUES (new.tenant, new.stored - old.stored, 0) ON CONFLICT (tenant) DO
    UPDATE SET bytes = tenant_usage.bytes + excluded.bytes;
  RETURN NULL;
END $$;
CREATE TRIGGER checkpoint_counted AFTER UPDATE OF stored ON checkpoints
  FOR EACH ROW EXECUTE FUNCTION checkpoint_counted();

CREATE FUNCTION checkpoint_uncounted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE tenant_usage SET bytes = bytes - old.stored WHERE tenant = old.tenant;
  RETURN NULL;
END $$;
CREATE TRIGGER checkpoint_uncounted AFTER DELETE ON checkpoints
  FOR EACH ROW EXECUTE FUNCTION checkpoint_uncounted();

CREATE FUNCTION token_account_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM token_holds WHERE tenant = old.tenant AND kind = old.kind AND name = old.name;
  RETURN NULL;
END $$;
CREATE TRIGGER token_account_removed AFTER DELETE ON token_accounts
  FOR EACH ROW EXECUTE FUNCTION token_account_removed();

CREATE FUNCTION previews_orphaned() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM previews WHERE sandbox = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER previews_orphaned AFTER UPDATE OF deleted ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION previews_orphaned();

CREATE FUNCTION tunnel_unnamed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM host_names WHERE name = old.name;
  RETURN NULL;
END $$;
CREATE TRIGGER tunnel_unnamed AFTER DELETE ON previews
  FOR EACH ROW EXECUTE FUNCTION tunnel_unnamed();

CREATE FUNCTION traffic_ended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM traffic WHERE sandbox = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER traffic_ended AFTER DELETE ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION traffic_ended();

CREATE FUNCTION app_added() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO app_logs (sandbox, name) VALUES (new.sandbox, new.name);
  RETURN NULL;
END $$;
CREATE TRIGGER app_added AFTER INSERT ON apps
  FOR EACH ROW EXECUTE FUNCTION app_added();

CREATE FUNCTION app_counted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO app_totals SELECT tenant, new.starts - old.starts, new.crashes - old.crashes,
    new.restarts - old.restarts FROM sandboxes WHERE id = new.sandbox ON CONFLICT (tenant) DO UPDATE
    SET starts = app_totals.starts + excluded.starts, crashes = app_totals.crashes +
    excluded.crashes, restarts = app_totals.restarts + excluded.restarts;
  RETURN NULL;
END $$;
CREATE TRIGGER app_counted AFTER UPDATE ON apps
  FOR EACH ROW WHEN ((new.starts, new.crashes, new.restarts) <> (old.starts, old.crashes, old.restarts))
  EXECUTE FUNCTION app_counted();

CREATE FUNCTION app_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM app_logs WHERE sandbox = old.sandbox AND name = old.name;
  RETURN NULL;
END $$;
CREATE TRIGGER app_removed AFTER DELETE ON apps
  FOR EACH ROW EXECUTE FUNCTION app_removed();

CREATE FUNCTION apps_orphaned() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM apps WHERE sandbox = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER apps_orphaned AFTER DELETE ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION apps_orphaned();

CREATE FUNCTION release_failed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.checkpoint AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER release_failed AFTER UPDATE OF checkpoint ON releases
  FOR EACH ROW EXECUTE FUNCTION release_failed();

CREATE FUNCTION release_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.checkpoint AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER release_forgotten AFTER DELETE ON releases
  FOR EACH ROW EXECUTE FUNCTION release_forgotten();

CREATE FUNCTION mounts_abandoned() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM mounts WHERE sandbox = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER mounts_abandoned AFTER DELETE ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION mounts_abandoned();

CREATE FUNCTION lab_ended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM lab_apps WHERE lab = old.id;
  DELETE FROM lab_participants WHERE lab = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER lab_ended AFTER DELETE ON labs
  FOR EACH ROW EXECUTE FUNCTION lab_ended();

CREATE FUNCTION lab_participant_ended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM lab_cookies WHERE participant = old.id;
  DELETE FROM lab_work WHERE participant = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER lab_participant_ended AFTER DELETE ON lab_participants
  FOR EACH ROW EXECUTE FUNCTION lab_participant_ended();

CREATE FUNCTION run_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM run_events WHERE run = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER run_removed AFTER DELETE ON runs
  FOR EACH ROW EXECUTE FUNCTION run_removed();

CREATE FUNCTION setup_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden' WHERE id = old.checkpoint AND state = 'needed';
  RETURN NULL;
END $$;
CREATE TRIGGER setup_forgotten AFTER DELETE ON setups
  FOR EACH ROW EXECUTE FUNCTION setup_forgotten();

CREATE FUNCTION e2b_sandbox_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM e2b_sandboxes WHERE id = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER e2b_sandbox_forgotten AFTER DELETE ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION e2b_sandbox_forgotten();

CREATE FUNCTION e2b_snapshot_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM e2b_snapshots WHERE checkpoint = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER e2b_snapshot_forgotten AFTER DELETE ON checkpoints
  FOR EACH ROW EXECUTE FUNCTION e2b_snapshot_forgotten();

CREATE FUNCTION volume_mounts_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM volume_mounts WHERE sandbox = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER volume_mounts_forgotten AFTER DELETE ON sandboxes
  FOR EACH ROW EXECUTE FUNCTION volume_mounts_forgotten();

CREATE FUNCTION template_build_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM template_logs WHERE build = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER template_build_forgotten AFTER DELETE ON template_builds
  FOR EACH ROW EXECUTE FUNCTION template_build_forgotten();

CREATE FUNCTION agent_checkpoint_dropped() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE checkpoints SET state = 'hidden', name = NULL WHERE id = old.checkpoint AND state =
    'listed' AND NOT EXISTS (SELECT 1 FROM agent_checkpoints WHERE checkpoint = old.checkpoint);
  RETURN NULL;
END $$;
CREATE TRIGGER agent_checkpoint_dropped AFTER DELETE ON agent_checkpoints
  FOR EACH ROW EXECUTE FUNCTION agent_checkpoint_dropped();

CREATE FUNCTION agent_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM agent_specs WHERE agent = old.id;
  DELETE FROM agent_events WHERE agent = old.id;
  DELETE FROM agent_checkpoints WHERE agent = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER agent_forgotten AFTER DELETE ON agents
  FOR EACH ROW EXECUTE FUNCTION agent_forgotten();

CREATE FUNCTION key_revoked() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM signins WHERE key_id = old.id;
  RETURN NULL;
END $$;
CREATE TRIGGER key_revoked AFTER DELETE ON keys
  FOR EACH ROW EXECUTE FUNCTION key_revoked();
