app_files = files(
  'app.c',
  'deploy.c',
  'deploy_history.c',
  'drain.c',
  'errors.c',
  'failure.c',
  'health.c',
  'log.c',
  'spec.c',
  'supervisor.c',
  'turn.c',
  'upkeep.c',
  'visitor.c',
)
app_dependencies = [dependency('libpcre2-8'), cluster, preview, sandbox]
app = declare_dependency(
  link_with: static_library('app', app_files, dependencies: app_dependencies),
  dependencies: app_dependencies,
)
