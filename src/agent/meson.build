agent_files = files(
  'attachments.c',
  'digest.c',
  'history.c',
  'spec.c',
)
agent_dependencies = [app, gateway, model, net, remote, toolkit]
agent = declare_dependency(
  link_with: static_library('agent', agent_files, dependencies: agent_dependencies),
  dependencies: agent_dependencies,
)
