agent_files = files(
  'attachments.c',
  'changes.c',
  'changes_filter.c',
  'changes_patch.c',
  'checkout.c',
  'digest.c',
  'guidance.c',
  'history.c',
  'mcp.c',
  'mcp_http.c',
  'mcp_spec.c',
  'mcp_stdio.c',
  'meter.c',
  'recovery.c',
  'spec.c',
  'toolbox.c',
)
agent_files += files(
  'improve/improve.c', 'improve/project.c', 'improve/report.c', 'improve/site.c',
  'improve/source.c', 'improve/survey.c', 'proposer.c',
)
agent_files += files(
  'agent.c', 'calls.c', 'chat_kind.c', 'home.c', 'loop.c', 'rest.c', 'rewind.c', 'stage.c',
  'think.c', 'trace.c', 'turn.c', 'upkeep.c', 'worker.c',
)
agent_files += files(
  'delegate/claude.c', 'delegate/codex.c', 'delegate/kind.c', 'delegate/opencode.c',
  'delegate/program.c', 'delegate/provider.c', 'delegate/reach.c', 'delegate/run.c',
  'delegate/tool.c',
)
agent_files += files(
  'build/check.c', 'build/checklist.c', 'build/devtools.c', 'build/findings.c', 'build/kind.c',
  'build/pages.c', 'build/preview.c', 'build/requests.c', 'build/starter.c',
) + [starters_source]
agent_dependencies = [app, gateway, model, net, remote, toolkit]
agent = declare_dependency(
  link_with: static_library('agent', agent_files, dependencies: agent_dependencies),
  dependencies: agent_dependencies,
)
