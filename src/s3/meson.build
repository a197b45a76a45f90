libcurl = dependency('libcurl', version: '>=7.77')
s3_dependencies = [base, threads, dependency('libcrypto'), dependency('libsodium')]
s3 = declare_dependency(
  link_with: static_library(
    's3', files('client.c', 'exchange.c', 'place.c', 'sigv4.c'),
    dependencies: [s3_dependencies, libcurl],
  ),
  dependencies: s3_dependencies,
)
