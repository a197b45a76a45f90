web_source = custom_target(
  'web', output: 'web_files.c', depfile: 'web_files.d', depend_files: embed.full_path(),
  command: [find_program('bundle'), '@OUTPUT@', '@DEPFILE@'],
)
