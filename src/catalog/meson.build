catalog_files = files(
  'agents.c',
  'apps.c',
  'audit.c',
  'backup.c',
  'budgets.c',
  'checkpoints.c',
  'counters.c',
  'db.c',
  'db_postgres.c',
  'db_sqlite.c',
  'depot.c',
  'e2b.c',
  'figures.c',
  'images.c',
  'keys.c',
  'labs.c',
  'pg_pool.c',
  'pg_schema.c',
  'pg_session.c',
  'pg_text.c',
  'owners.c',
  'previews.c',
  'mounts.c',
  'recorder.c',
  'releases.c',
  'retention.c',
  'rows.c',
  'runs.c',
  'sandboxes.c',
  'schema.c',
  'schema_early.c',
  'setups.c',
  'signins.c',
  'templates.c',
  'traffic.c',
  'usage.c',
  'vault.c',
  'volumes.c',
)
# In the order in which they are run. See pg_schema.c.
postgres_files = files(
  'postgres/nodes.sql',
  'postgres/functions.sql',
  'postgres/tables.sql',
  'postgres/triggers.sql',
  'postgres/owners.sql',
  'postgres/quotas.sql',
  'postgres/depot.sql',
)
postgres_source = custom_target(
  'postgres', input: postgres_files, output: 'postgres_files.c', capture: true,
  command: [embed, 'postgres_files', '@INPUT@'],
)
catalog_dependencies = [
  base, threads, dependency('sqlite3', version: '>=3.35'), dependency('libsodium'),
  dependency('libpq', version: '>=14'),
]
catalog = declare_dependency(
  link_with: static_library(
    'catalog', catalog_files, postgres_source, dependencies: catalog_dependencies,
  ),
  dependencies: catalog_dependencies,
)
