toolkit_dependencies = [archive, code, preview, repair, sandbox]
toolkit = declare_dependency(
  link_with: static_library(
    'toolkit',
    files('excerpt.c', 'files.c', 'history.c', 'offers.c', 'programs.c', 'repair.c', 'use.c'),
    dependencies: toolkit_dependencies,
  ),
  dependencies: toolkit_dependencies,
)
