# What the targets put in the place of these is marked STAND_IN.
stand_ins = []
foreach name : [
  'checkpoint_read_all', 'connect', 'disk_admit', 'file_read', 'keys_find', 'passage_admit',
  'passage_check_server_name', 'passage_count', 'passage_dial', 'passage_for', 'recv',
]
  stand_ins += '-Wl,--wrap=' + name
endforeach

fuzz = declare_dependency(
  sources: files(
    'api.c', 'cli_http.c', 'client.c', 'fuzz.c', 'guest.c', 'http.c', 'image.c', 'inner.c',
    'inside.c', 'jail.c', 'link.c', 'mcp.c', 'models.c', 'net.c', 'repair.c', 's3.c', 'search.c',
    'store.c', 'text.c',
    # Of the other programs, which are in no library.
    '../../src/cli/client/endpoint.c', '../../src/cli/client/events.c', '../../src/guest/tools/glob.c',
  ),
  compile_args: '-DCORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'),
  include_directories: '.',
  link_args: stand_ins,
  dependencies: [daemon, store],
)

if 'fuzzer-no-link' in get_option('sanitize').split(',')
  executable('bothy-fuzz', dependencies: fuzz, link_args: '-fsanitize=fuzzer')
endif
