daemon = declare_dependency(
  link_with: static_library(
    'daemon', 'handover.c', 'keeper.c', 'key.c', 'notify.c', 'options.c', 'settings_file.c', dependencies: api,
  ),
  dependencies: api,
)
daemon_sources = files('main.c', 'migrate.c', 'restore.c')
