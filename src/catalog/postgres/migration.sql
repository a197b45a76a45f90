-- For `bothy migrate`; see catalog/migration.h. It holds a lease as the node 'migration', which
-- stays if it is cut short.

CREATE FUNCTION check_no_migration() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM leases WHERE node = 'migration') THEN
    RAISE '`bothy migrate` is filling this catalog, or was cut short: let it finish, or run it again'
      USING ERRCODE = 'object_in_use';
  END IF;
  RETURN new;
END $$;
CREATE TRIGGER check_no_migration BEFORE INSERT ON leases
  FOR EACH ROW EXECUTE FUNCTION check_no_migration();

CREATE FUNCTION has_rows(name TEXT) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  any_row boolean;
BEGIN
  EXECUTE format('SELECT EXISTS (SELECT FROM %I)', name) INTO any_row;
  RETURN any_row;
END $$;

-- The rows that triggers would add are among those that are copied.
CREATE FUNCTION begin_filling(name TEXT) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('ALTER TABLE %I DISABLE TRIGGER USER', name);
  EXECUTE format('DELETE FROM %I', name);
END $$;

CREATE FUNCTION end_filling(name TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  counted TEXT;
BEGIN
  FOR counted IN SELECT attname FROM pg_attribute
    WHERE attrelid = name::regclass AND attidentity <> ''
  LOOP
    EXECUTE format('SELECT setval(pg_get_serial_sequence($1, $2), max(%I)) FROM %I', counted, name)
      USING name, counted;
  END LOOP;
  EXECUTE format('ALTER TABLE %I ENABLE TRIGGER USER', name);
  EXECUTE format('ANALYZE %I', name);
END $$;
