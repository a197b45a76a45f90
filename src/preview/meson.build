preview_files = files(
  'address.c',
  'directory.c',
  'door.c',
  'headers.c',
  'page.c',
  'serve.c',
  'settings.c',
)
preview_dependencies = [http, link, sandbox]
preview = declare_dependency(
  link_with: static_library('preview', preview_files, dependencies: preview_dependencies),
  dependencies: preview_dependencies,
)
