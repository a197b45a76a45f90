# Only OpenSSL's headers: tls.c loads the library when a URL asks for it.
openssl_headers = dependency('libssl', version: '>=3').partial_dependency(compile_args: true)

cli_sources = files(
  'client.c', 'command.c', 'connect.c', 'doctor.c', 'endpoint.c', 'events.c', 'main.c', 'remote.c',
  'repair.c', 'repair_dir.c', 'run.c', 'serve.c', 'suggest.c', 'tls.c',
  'image.c', 'image_ignore.c', 'image_pull.c', 'progress.c',
  'key.c',
)
cli_dependencies = [base, archive, llhttp, openssl_headers, threads]
