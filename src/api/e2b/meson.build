e2b_files = files(
  'connect.c',
  'create.c',
  'door.c',
  'routes.c',
  'signature.c',
)
