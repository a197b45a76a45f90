subdir('openapi')

api_dependencies = [dependency('libpcre2-8'), http, image, repair, sandbox]
api = declare_dependency(
  link_with: static_library(
    'api', 'call.c', 'dispatch.c', 'failure.c', 'fields.c', 'images.c', 'lifecycle.c', 'routes.c',
    'repairs.c', 'tools.c', 'transfers.c', 'workspace_path.c',
    'audit.c', 'bearer.c', 'inventory.c', 'keys.c', 'paging.c', 'pool.c', 'recorder.c',
    'rest.c',
    'command.c', 'output.c', 'processes.c', 'sessions.c', 'terminal.c', 'typed_command.c', 'wait.c',
    'checkpoints.c', 'checkpoints_files.c',
    'network.c', 'openapi.c', 'openapi_page.c', openapi_source,
    dependencies: api_dependencies,
  ),
  dependencies: api_dependencies,
)
