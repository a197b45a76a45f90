web_source = custom_target(
  'web', output: 'web_files.c', depfile: 'web_files.d', depend_files: embed.full_path(),
  command: [find_program('bundle'), '@OUTPUT@', '@DEPFILE@'],
)
parsers_source = custom_target(
  'parsers', output: 'parser_files.c', depfile: 'parser_files.d', depend_files: embed.full_path(),
  command: [find_program('bundle'), '--parsers', '@OUTPUT@', '@DEPFILE@'],
)
