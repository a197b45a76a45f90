sandbox_dependencies = [catalog, wire]
sandbox = declare_dependency(
  link_with: static_library(
    'sandbox',
    files(
      'data_dir.c', 'engine.c', 'guest_link.c', 'jail_link.c', 'memento.c', 'process.c', 'session.c', 'reconcile.c',
      'registry.c', 'sandbox.c', 'spec.c', 'transfer.c',
      'boot.c', 'image.c', 'install.c', 'layer.c',
      'checkpoint.c', 'checkpoint_diff.c', 'checkpoint_link.c', 'checkpoint_restore.c',
      'checkpoint_transfer.c', 'checkpoint_upkeep.c',
      'inventory.c', 'pool.c', 'tenant.c',
      'disk.c', 'rest.c', 'warden.c',
    ),
    files(
      'builtin.c', 'git/change.c', 'git/diff.c', 'git/run.c', 'git/status.c', 'tool.c',
      'tool_list.c',
    ),
    dependencies: sandbox_dependencies,
  ),
  dependencies: sandbox_dependencies,
)
