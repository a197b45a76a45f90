# The guest is static, so that it runs in any image. It builds the lower layers again for itself,
# without sanitizers.
guest_sources = files(
  'account.c', 'client.c', 'draft.c', 'files.c', 'install.c', 'main.c', 'process.c', 'ring.c', 'spawn.c', 'tree.c',
  'worker.c',
) + base_sources + wire_sources + archive_sources
guest_dependencies = [
  declare_dependency(
    include_directories: includes, compile_args: '-fPIE', link_args: '-static-pie',
  ),
  libarchive_static,
  cc.find_library('jansson', static: true),
]
