# The programs that call users' code inside a sandbox, built into the daemon (repair/runners.h).
runner_files = files(
  'calling.cjs', 'calling.py', 'evaluate.cjs', 'evaluate.py', 'search.cjs', 'search.py',
  'search_trace.cjs', 'search_trace.h', 'search_trace.py',
  'bothy_pytest.py', 'bothy_session.py', 'bothy_unittest.py', 'suite.sh', 'suite_guard.cjs',
  'suite_reporter.cjs', 'suite_session.cjs', 'suite_site.py',
)
runner_files += files('provision.py', 'provision.sh')
runners_source = custom_target(
  'runners', input: runner_files, output: 'runners.c', capture: true,
  command: [embed, 'runner_files', '@INPUT@'],
)

# The code interpreter's kernels (code/internal.h).
kernel_files = files(
  'kernels/bothy_charts.py', 'kernels/bothy_display.py', 'kernels/bothy_figures.py',
  'kernels/bothy_shells.py', 'kernels/kernel.cjs', 'kernels/kernel.py', 'kernels/kernel.sh',
)
kernels_source = custom_target(
  'kernels', input: kernel_files, output: 'kernels.c', capture: true,
  command: [embed, 'kernel_files', '@INPUT@'],
)
