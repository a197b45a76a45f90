-- What catalog/db.h promises to every statement.

CREATE FUNCTION this_node() RETURNS TEXT LANGUAGE sql STABLE
  RETURN coalesce(current_setting('bothy.node', true), '');

CREATE FUNCTION adrift(owner TEXT) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN NOT EXISTS (SELECT FROM leases WHERE node = owner COLLATE "C");
END $$;

-- The lock makes whoever revokes the lease wait for this transaction. A session that has no fence
-- at all is not a node's: it is the operator's, or a tool's.
CREATE FUNCTION check_fence() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  own BIGINT := nullif(current_setting('bothy.fence', true), '');
BEGIN
  IF own >= 0 THEN
    PERFORM FROM leases WHERE fence = own FOR KEY SHARE;
    IF NOT FOUND THEN
      RAISE 'this node has no lease' USING ERRCODE = 'BF001';
    END IF;
  END IF;
  RETURN NULL;
END $$;

-- Run with every change of the schema, on all the tables that it has made. A trigger's own
-- statements follow one that has been checked.
CREATE PROCEDURE fence_tables() LANGUAGE plpgsql AS $$
DECLARE
  fenced regclass;
BEGIN
  FOR fenced IN SELECT oid FROM pg_class
    WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'leases'::regclass)
    AND relkind = 'r' AND obj_description(oid, 'pg_class') IS DISTINCT FROM 'unfenced'
    AND xmin = pg_current_xact_id()::xid
  LOOP
    EXECUTE format('CREATE OR REPLACE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON %s'
      ' FOR EACH STATEMENT WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION check_fence()', fenced);
  END LOOP;
END $$;

-- The rest are SQLite's, as far as they are used.

CREATE FUNCTION min(a BIGINT, b BIGINT) RETURNS BIGINT LANGUAGE sql IMMUTABLE
  RETURN CASE WHEN a < b THEN a WHEN a >= b THEN b END;

CREATE FUNCTION max(a BIGINT, b BIGINT) RETURNS BIGINT LANGUAGE sql IMMUTABLE
  RETURN CASE WHEN a > b THEN a WHEN a <= b THEN b END;

-- PostgreSQL refuses a whole document for one NUL in it.
CREATE FUNCTION json_without_nul(document TEXT) RETURNS json LANGUAGE sql IMMUTABLE
  RETURN replace(replace(document, '\\', '\u005c'), '\u0000', '\ufffd')::json;

-- Of an object or an array.
CREATE FUNCTION json_each(document TEXT) RETURNS TABLE (key TEXT, value TEXT)
  LANGUAGE plpgsql IMMUTABLE STRICT ROWS 10 AS $$
DECLARE
  parsed json := json_without_nul(document);
BEGIN
  IF json_typeof(parsed) = 'array' THEN
    RETURN QUERY SELECT (place - 1)::TEXT, item
      FROM json_array_elements_text(parsed) WITH ORDINALITY AS items (item, place);
  ELSIF json_typeof(parsed) = 'object' THEN
    RETURN QUERY SELECT * FROM json_each_text(parsed);
  END IF;
END $$;

-- `path` is like '$.budget.id'. The result is always text.
CREATE FUNCTION json_extract(document TEXT, path TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
  RETURN json_without_nul(document) #>> string_to_array(substr(path, 3), '.');
