journal = declare_dependency(
  link_with: static_library('run', 'journal.c', dependencies: cluster),
  dependencies: cluster,
)
