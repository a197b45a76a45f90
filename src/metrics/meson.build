metrics = declare_dependency(
  link_with: static_library('metrics', 'drain.c', 'figures.c', dependencies: [base, threads]),
  dependencies: [base, threads],
)
