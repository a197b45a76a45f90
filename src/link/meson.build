link_files = files('ask.c', 'hint.c', 'pass.c', 'receive.c', 'seal.c', 'trunk.c')
link_dependencies = [cluster, http, dependency('libsodium')]
link = declare_dependency(
  link_with: static_library('link', link_files, dependencies: link_dependencies),
  dependencies: link_dependencies,
)
