libcurl = dependency('libcurl', version: '>=7.66')
model = declare_dependency(
  link_with: static_library(
    'model', 'model.c', 'post.c', 'provider.c', dependencies: [base, libcurl, threads],
  ),
  dependencies: base,
)
