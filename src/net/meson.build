net_files = files(
  'aliases.c',
  'dns.c',
  'net.c',
  'station.c',
)
net_dependencies = [http, sandbox]
net = declare_dependency(
  link_with: static_library('net', net_files, dependencies: net_dependencies),
  dependencies: net_dependencies,
)
