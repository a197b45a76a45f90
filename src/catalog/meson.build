catalog_dependencies = [
  base, threads, dependency('sqlite3', version: '>=3.35'), dependency('libsodium'),
]
catalog = declare_dependency(
  link_with: static_library(
    'catalog', files('audit.c', 'checkpoints.c', 'db.c', 'images.c', 'keys.c', 'rows.c', 'sandboxes.c', 'schema.c',
    'usage.c'),
    dependencies: catalog_dependencies,
  ),
  dependencies: catalog_dependencies,
)
