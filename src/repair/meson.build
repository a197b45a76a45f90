repair_sources = files(
  'caller.c',
  'command.c',
  'compare.c',
  'cut.c',
  'evaluate.c',
  'job.c',
  'judge.c',
  'judge_notes.c',
  'judge_screen.c',
  'mismatch.c',
  'race.c',
  'repair.c',
  'report.c',
  'run.c',
  'stale.c',
  'value.c',
  'workspace.c',
  'model/context.c',
  'model/edits.c',
  'model/names.c',
  'model/proposer.c',
  'model/purse.c',
  'model/relevance.c',
  'model/reply.c',
  'setup/cache.c',
  'setup/host.c',
  'setup/plan.c',
  'setup/setup.c',
  'suite/baseline.c',
  'suite/junit.c',
  'suite/missing.c',
  'suite/results.c',
  'suite/run.c',
  'suite/suite.c',
  'suite/tap.c',
  'task/checks.c',
  'task/files.c',
  'task/keys.c',
  'task/load.c',
  'task/patchable.c',
  'task/protect.c',
  'task/room.c',
  'task/withhold.c',
)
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
