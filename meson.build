project(
  'bothy', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: [
    'c_std=gnu17', 'warning_level=2', 'optimization=2', 'debug=true', 'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DBOTHY_VERSION="@0@"'.format(meson.project_version()),
  '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-ffunction-sections', '-fdata-sections',
  '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

# Every target but the guest depends on `hosted`, which carries the sanitizers.
sanitize = []
if get_option('sanitize') != ''
  sanitize = [
    '-fsanitize=' + get_option('sanitize'), '-fno-sanitize-recover=all', '-fno-omit-frame-pointer',
  ]
endif
# See src/base/tsan.c.
wrapped = get_option('sanitize') == 'thread' ? ['-Wl,--wrap=json_delete'] : []
includes = include_directories('src')
hosted = declare_dependency(
  include_directories: includes, compile_args: sanitize, link_args: sanitize + wrapped,
)

embed = find_program('scripts/embed.py')
threads = dependency('threads')
jansson = dependency('jansson')

# Lowest layer first. Each directory defines a dependency of its own name; those that hold a
# program define NAME_sources, linked below so that the programs land side by side in build/.
subdir('src/base')
subdir('src/archive')
subdir('src/http')
subdir('src/wire')
subdir('src/filter')
subdir('src/store')
subdir('src/jail')
subdir('src/guest')
subdir('src/catalog')
subdir('src/metrics')
subdir('src/s3')
subdir('src/cluster')
subdir('src/link')
subdir('src/sandbox')
subdir('src/monitor')
subdir('src/image')
subdir('src/template')
subdir('src/net')
subdir('src/preview')
subdir('src/app')
subdir('src/gateway')
subdir('src/bucket')
subdir('src/remote')

subdir('src/model')
subdir('src/run')
subdir('runners')
subdir('starters')
subdir('src/repair')
subdir('web')
subdir('src/code')
subdir('src/lab')
subdir('src/toolkit')
subdir('src/agent')
subdir('src/api')
subdir('src/daemon')
subdir('src/cli')

executable('bothy', cli_sources, dependencies: cli_dependencies)
executable('bothyd', daemon_sources, dependencies: daemon)
executable('bothy-jail', jail_sources, dependencies: jail_dependencies)
executable('bothy-guest', guest_sources, dependencies: guest_dependencies, pie: false)
meson.add_install_script('packaging/install', meson.project_build_root(), get_option('prefix'))

subdir('tests/fuzz')
subdir('tests/unit')
