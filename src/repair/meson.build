repair_sources = files(
  'caller.c', 'checks.c', 'compare.c', 'diff.c', 'evaluate.c', 'files.c', 'judge.c', 'load.c',
  'mismatch.c', 'model_proposer.c', 'repair.c', 'reply.c', 'report.c', 'run.c', 'value.c',
  'withhold.c', 'workspace.c',
)
# Until search/ is listed above, nothing defines its proposer.
without_search = import('fs').is_dir('search') ? [] : ['-Dsearch_proposer=model_proposer']

repair_dependencies = [
  base, model, get_variable('sandbox', []), threads, cc.find_library('m', required: false),
]
repair = declare_dependency(
  link_with: static_library(
    'repair', repair_sources, runners_source, dependencies: repair_dependencies,
    c_args: without_search,
  ),
  dependencies: repair_dependencies,
)
