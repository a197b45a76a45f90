store_dependencies = [base, dependency('libsodium'), dependency('sqlite3'), threads]
store = declare_dependency(
  link_with: static_library(
    'store',
    files(
      'build.c', 'bundle.c', 'changes.c', 'content.c', 'crew.c', 'objects.c', 'place.c', 'scan.c',
      'stamps.c', 'table.c', 'trail.c', 'tree.c', 'upkeep.c', 'walk.c',
    ),
    dependencies: store_dependencies,
  ),
  dependencies: store_dependencies,
)
