cluster_files = files(
  'cluster.c',
  'identity.c',
  'join.c',
  'lease.c',
  'roster.c',
  'settings.c',
  'share.c',
)
cluster_dependencies = [catalog, metrics]
cluster = declare_dependency(
  link_with: static_library('cluster', cluster_files, dependencies: cluster_dependencies),
  dependencies: cluster_dependencies,
)
