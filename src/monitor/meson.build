monitor = declare_dependency(
  link_with: static_library(
    'monitor', 'monitor.c', 'prices.c', 'prometheus.c', 'report.c', dependencies: sandbox,
  ),
  dependencies: sandbox,
)
