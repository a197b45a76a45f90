catalog_files = files(
  'agents.c',
  'apps.c',
  'audit.c',
  'budgets.c',
  'checkpoints.c',
  'db.c',
  'e2b.c',
  'images.c',
  'keys.c',
  'labs.c',
  'previews.c',
  'mounts.c',
  'recorder.c',
  'releases.c',
  'rows.c',
  'runs.c',
  'sandboxes.c',
  'schema.c',
  'setups.c',
  'signins.c',
  'templates.c',
  'traffic.c',
  'usage.c',
  'volumes.c',
)
catalog_dependencies = [
  base, threads, dependency('sqlite3', version: '>=3.35'), dependency('libsodium'),
]
catalog = declare_dependency(
  link_with: static_library('catalog', catalog_files, dependencies: catalog_dependencies),
  dependencies: catalog_dependencies,
)
