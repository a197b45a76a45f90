net_files = files(
  'account.c',
  'address.c',
  'aliases.c',
  'dial.c',
  'diary.c',
  'dns.c',
  'guard.c',
  'hello.c',
  'net.c',
  'outbound.c',
  'passage.c',
  'policy.c',
  'proxy.c',
  'refusal.c',
  'rules.c',
  'settings.c',
  'station.c',
)
net_dependencies = [http, sandbox]
net = declare_dependency(
  link_with: static_library('net', net_files, dependencies: net_dependencies),
  dependencies: net_dependencies,
)
