llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 and Ubuntu 22.04 package only its sources, as node-llhttp.
  llhttp_headers = declare_dependency(compile_args: ['-isystem', '/usr/share/include/llhttp'])
  llhttp = declare_dependency(
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      c_args: ['-w', '-DLLHTTP_STRICT_MODE=1'], dependencies: [hosted, llhttp_headers],
    ),
    dependencies: llhttp_headers,
  )
endif

http_dependencies = [base, llhttp, threads, cc.find_library('wslay'), dependency('libcrypto')]
http = declare_dependency(
  link_with: static_library(
    'http', 'connection.c', 'listen.c', 'relay.c', 'request.c', 'response.c', 'server.c', 'sse.c', 'url.c',
    'forward.c', 'reply.c', 'websocket.c', 'worker.c',
    dependencies: http_dependencies,
  ),
  dependencies: http_dependencies,
)
