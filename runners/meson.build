# The programs that call users' code inside a sandbox, built into the daemon (repair/runners.h).
runner_files = files(
  'calling.cjs', 'calling.py', 'evaluate.cjs', 'evaluate.py', 'search.cjs', 'search.py',
)
runners_source = custom_target(
  'runners', input: runner_files, output: 'runners.c', capture: true,
  command: [embed, 'runner_files', '@INPUT@'],
)
