# What a build begins with, built into the daemon (agent/build/starter.c): common/, and one of the rest.
starter_files = files(
  'common/.gitignore', 'common/checks.json', 'common/report-errors.js',
  'python/AGENTS.md', 'python/api.py', 'python/request.py', 'python/server.py',
  'python/static/index.html', 'python/static/main.js', 'python/static/style.css',
  'vite/AGENTS.md', 'vite/api.js', 'vite/index.html', 'vite/package.json', 'vite/server.js',
  'vite/src/main.js', 'vite/src/style.css', 'vite/vite.config.js',
)
starters_source = custom_target(
  'starters', input: starter_files, output: 'starters.c', capture: true,
  command: [embed, '--below', 'starters', 'starter_files', '@INPUT@'],
)
