base_sources = files(
  'base64.c', 'buf.c', 'clock.c', 'data_dir.c', 'error.c', 'fs.c', 'io.c', 'json.c', 'log.c', 'random.c',
  'text.c',
)
base = declare_dependency(
  link_with: static_library('base', base_sources, dependencies: [hosted, jansson]),
  dependencies: [hosted, jansson],
)
