agent_files = files(
  'attachments.c',
  'digest.c',
  'guidance.c',
  'history.c',
  'mcp.c',
  'mcp_http.c',
  'mcp_spec.c',
  'mcp_stdio.c',
  'meter.c',
  'spec.c',
  'toolbox.c',
)
agent_dependencies = [app, gateway, model, net, remote, toolkit]
agent = declare_dependency(
  link_with: static_library('agent', agent_files, dependencies: agent_dependencies),
  dependencies: agent_dependencies,
)
