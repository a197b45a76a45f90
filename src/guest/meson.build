# The guest is static, so that it runs in any image. It builds the lower layers again for itself,
# without sanitizers.
guest_sources = files(
  'account.c', 'client.c', 'draft.c', 'environment.c', 'probe.c', 'record.c', 'requests.c',
  'session.c', 'files.c', 'install.c', 'main.c', 'process.c', 'ring.c', 'spawn.c', 'tree.c',
  'fusermount.c', 'room.c', 'sockets.c', 'trust.c', 'volume.c', 'worker.c',
) + files(
  'behalf.c', 'curfew.c', 'xattrs.c', 'tools/copy.c',
) + files(
  'tools/entry.c', 'tools/glob.c', 'tools/grep.c', 'tools/list.c',
  'tools/matcher.c', 'tools/mismatch.c', 'tools/paths.c', 'tools/read.c', 'tools/tools.c',
  'tools/walk.c', 'tools/watch.c', 'tools/write.c',
) + base_sources + wire_sources + archive_sources
guest_dependencies = [
  declare_dependency(
    include_directories: includes, compile_args: '-fPIE', link_args: '-static-pie',
  ),
  libarchive_static,
  cc.find_library('jansson', static: true),
  cc.find_library('pcre2-8', static: true),
]
