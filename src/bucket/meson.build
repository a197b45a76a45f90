bucket_files = files(
  'bindings.c',
  'bucket.c',
  'door.c',
  'driver.c',
  'mounts.c',
  'scope.c',
  'sigv4.c',
  'tuning.c',
)
bucket_dependencies = [gateway, dependency('libsodium')]
bucket = declare_dependency(
  link_with: static_library('bucket', bucket_files, dependencies: bucket_dependencies),
  dependencies: bucket_dependencies,
)
