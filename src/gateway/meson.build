libcurl = dependency('libcurl', version: '>=7.70')
gateway_files = files(
  'budget.c',
  'budget_settings.c',
  'gateway.c',
  'model_hosted.c',
  'model_meter.c',
  'model_service.c',
  'model_call.c',
  'secret.c',
  'swap.c',
  'upstream.c',
  'upstream_line.c',
  'upstream_reply.c',
)
gateway_dependencies = [
  net,
]
gateway = declare_dependency(
  link_with: static_library(
    'gateway', gateway_files, dependencies: [gateway_dependencies, libcurl],
  ),
  dependencies: gateway_dependencies,
)
