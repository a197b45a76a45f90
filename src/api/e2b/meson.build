e2b_files = files(
  'create.c',
  'door.c',
  'routes.c',
  'signature.c',
)
