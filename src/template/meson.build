template = declare_dependency(
  link_with: static_library(
    'template',
    files('build.c', 'template.c', 'uploads.c'),
    dependencies: image,
  ),
  dependencies: image,
)
