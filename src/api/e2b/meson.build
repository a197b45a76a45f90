e2b_files = files(
  'connect.c',
  'create.c',
  'door.c',
  'process.c',
  'process_control.c',
  'routes.c',
  'signature.c',
)
