bucket_files = files(
  'bindings.c',
  'bucket.c',
  'door.c',
  'driver.c',
  'mounts.c',
  'scope.c',
  'tuning.c',
)
bucket_dependencies = [gateway, s3, dependency('libsodium')]
bucket = declare_dependency(
  link_with: static_library('bucket', bucket_files, dependencies: bucket_dependencies),
  dependencies: bucket_dependencies,
)
