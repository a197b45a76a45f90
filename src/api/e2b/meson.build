e2b_files = files(
  'connect.c',
  'create.c',
  'door.c',
  'file_content.c',
  'file_entry.c',
  'files.c',
  'multipart.c',
  'process.c',
  'process_control.c',
  'routes.c',
  'signature.c',
  'watch.c',
)
