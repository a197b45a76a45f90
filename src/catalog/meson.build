catalog_dependencies = [base, threads, dependency('sqlite3', version: '>=3.35')]
catalog = declare_dependency(
  link_with: static_library(
    'catalog', files('db.c', 'images.c', 'rows.c', 'sandboxes.c', 'schema.c'), dependencies: catalog_dependencies,
  ),
  dependencies: catalog_dependencies,
)
