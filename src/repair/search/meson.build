# Reading and editing source needs no sandbox, so it is a library that can be tested alone.
editing = declare_dependency(
  link_with: static_library('editing', files(
    'c.c', 'dialect.c', 'edit_expressions.c', 'edit_statements.c', 'edit_tokens.c', 'editor.c', 'edits.c',
    'expressions.c', 'instrument.c', 'javascript.c', 'lexer.c', 'python.c', 'source.c',
    'statements.c', 'switches.c', 'terms.c', 'variables.c',
  ), dependencies: base),
  dependencies: [base, cc.find_library('m')],
)
search_sources = files(
  'clues.c', 'frontier.c', 'localise.c', 'project.c', 'rig.c', 'search.c', 'suspects.c', 'tester.c',
  'trace.c', 'trial.c', 'variations.c', 'wave.c',
)
