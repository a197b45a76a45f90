base_sources = files(
  'base64.c', 'buf.c', 'clock.c', 'data_dir.c', 'error.c', 'fs.c', 'glob.c', 'io.c', 'json.c', 'log.c', 'random.c',
  'suggest.c', 'text.c', 'decode.c', 'diff.c', 'yaml.c', 'glob_git.c', 'guess_test.c', 'ignore.c', 'tsan.c',
)
libyaml = dependency('yaml-0.1')
base = declare_dependency(
  link_with: static_library(
    'base', base_sources, dependencies: [hosted, jansson, libyaml],
    implicit_include_directories: false, # or our yaml.h would hide libyaml's
  ),
  dependencies: [hosted, jansson],
)
