gateway_files = files(
  'authority.c',
  'budget.c',
  'budget_settings.c',
  'gateway.c',
  'git_env.c',
  'grant.c',
  'header_rules.c',
  'intercept.c',
  'intercept_tls.c',
  'model_call.c',
  'model_hosted.c',
  'model_meter.c',
  'model_room.c',
  'model_service.c',
  'secret.c',
  'service.c',
  'service_git.c',
  'service_http.c',
  'service_path.c',
  'service_settings.c',
  'subscription.c',
  'swap.c',
  'tether.c',
  'upstream.c',
  'upstream_line.c',
  'upstream_reply.c',
)
gateway_dependencies = [
  dependency('openssl', version: '>=3'),
  dependency('libsodium'),
  net,
]
gateway = declare_dependency(
  link_with: static_library(
    'gateway', gateway_files, dependencies: [gateway_dependencies, libcurl],
  ),
  dependencies: gateway_dependencies,
)
