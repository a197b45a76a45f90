policies = declare_dependency(
  sources: files('daemon_policy.c', 'sandbox_policy.c'),
  compile_args: sanitize.length() > 0 ? '-DSANITIZED' : [],
  include_directories: includes,
  dependencies: dependency('libseccomp', version: '>=2.5'),
)
compile_filters = executable('compile-filters', 'compile.c', dependencies: policies)
filter_programs = custom_target(output: 'programs.c', command: compile_filters, capture: true)
filter = declare_dependency(
  link_with: static_library('filter', 'filter.c', filter_programs, dependencies: base),
  dependencies: base,
)
