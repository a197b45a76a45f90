# Always run, since any file may have come or gone. It touches its output only if one has changed.
lab_source = custom_target(
  'source', output: 'source.c', build_always_stale: true,
  command: [find_program('../../scripts/embed_source.py'), meson.project_source_root(), '@OUTPUT@'],
)
lab_files = files(
  'app.c', 'door.c', 'event.c', 'guesses.c', 'lab.c', 'preview.c', 'queue.c', 'result.c',
  'roster.c', 'run.c', 'service.c', 'workspace.c',
)
lab_dependencies = [archive, gateway, repair, cc.find_library('z', static: true)]
lab = declare_dependency(
  # Apart, so that a change to any other file rebuilds no more than that one object.
  link_with: [
    static_library('lab', lab_files, dependencies: lab_dependencies),
    static_library('source', lab_source, dependencies: hosted),
  ],
  dependencies: lab_dependencies,
)
