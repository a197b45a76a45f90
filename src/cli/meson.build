# Only the headers of OpenSSL and wslay: tls.c and websocket.c load the libraries at first use.
openssl_headers = dependency('libssl', version: '>=3').partial_dependency(compile_args: true)

cli_sources = files(
  'client.c', 'command.c', 'connect.c', 'doctor.c', 'endpoint.c', 'events.c', 'main.c', 'remote.c',
  'repair.c', 'repair_dir.c', 'repair_git.c', 'repair_init.c', 'repair_list.c',
  'run.c', 'serve.c', 'tls.c',
  'image.c', 'image_ignore.c', 'image_pull.c', 'progress.c',
  'git_remote.c',
  'expose.c', 'port_forward.c', '../http/listen.c',
  'console.c',
  'key.c',
  'drain.c', 'node.c',
  'lab.c',
  'mount.c',
  'services.c',
  'network.c',
  'backup.c', 'checkpoint.c', 'history.c', 'migrate.c',
  'app.c', 'deploy.c',
  'mcp.c', 'mcp_bridge.c', 'connect_kept.c',
  'apply.c', 'project.c', 'project_apply.c', 'project_changes.c',
)
cli_sources += files(
  'ask.c', 'copy.c', 'env.c',
  'exec.c', 'foreground.c', 'output.c', 'processes.c', 'raw_mode.c',
  'sandboxes.c', 'rest.c', 'shell.c', 'websocket.c',
)
cli_sources += files('repair_offer.c', 'improve.c')
cli_sources += files('delegate.c')
cli_sources += files('build.c')
cli_sources += files('agent.c', 'agent_send.c', 'agent_spec.c', 'trace.c', 'trace_print.c')
cli_dependencies = [base, archive, llhttp, openssl_headers, threads]
