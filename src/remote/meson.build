remote_scripts = custom_target(
  'remote_scripts', input: 'repository.sh', output: 'remote_scripts.c', capture: true,
  command: [embed, 'remote_scripts', '@INPUT@'],
)
remote_files = files('body.c', 'grant.c', 'remote.c', 'repository.c', 'smart_http.c')
remote_dependencies = [cc.find_library('z', static: true), gateway, link, net]
remote = declare_dependency(
  link_with: static_library(
    'remote', remote_files, remote_scripts, dependencies: remote_dependencies,
  ),
  dependencies: remote_dependencies,
)
