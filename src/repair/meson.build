repair_sources = files(
  'caller.c',
  'checks.c',
  'command.c',
  'compare.c',
  'context.c',
  'cut.c',
  'edits.c',
  'evaluate.c',
  'files.c',
  'job.c',
  'judge.c',
  'judge_notes.c',
  'keys.c',
  'judge_screen.c',
  'load.c',
  'patchable.c',
  'protect.c',
  'room.c',
  'mismatch.c',
  'model_proposer.c',
  'names.c',
  'purse.c',
  'race.c',
  'relevance.c',
  'repair.c',
  'reply.c',
  'report.c',
  'results.c',
  'stale.c',
  'results_junit.c',
  'results_tap.c',
  'run.c',
  'suite.c',
  'suite_baseline.c',
  'suite_missing.c',
  'suite_run.c',
  'value.c',
  'withhold.c',
  'workspace.c',
)
repair_sources += files('setup.c', 'setup_cache.c', 'setup_host.c', 'setup_plan.c')
subdir('search')

# The tar writer's unused neighbours name nettle, which libcurl happens to bring in too. Without
# this flag the linker would want it listed, though nothing calls it.
indirect_libraries = declare_dependency(link_args: '-Wl,--copy-dt-needed-entries')

repair_dependencies = [
  indirect_libraries, archive, base, editing, gateway, journal, model, sandbox, threads,
  dependency('expat'), dependency('libpcre2-8'),
  dependency('libsodium'), cc.find_library('m', required: false),
]
repair = declare_dependency(
  link_with: static_library(
    'repair', repair_sources, search_sources, runners_source, dependencies: repair_dependencies,
  ),
  dependencies: repair_dependencies,
)
