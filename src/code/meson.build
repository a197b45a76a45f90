code_files = files('collect.c', 'context.c', 'language.c', 'link.c', 'queue.c', 'run.c')
code = declare_dependency(
  link_with: static_library(
    'code', code_files, kernels_source, parsers_source, dependencies: sandbox,
  ),
  dependencies: sandbox,
)
