jail_sources = files(
  'cgroup.c', 'cgroup_home.c', 'doctor.c', 'filter.c', 'host_image.c', 'ids.c', 'instance.c',
  'jail.c', 'layer.c', 'layer_unpack.c', 'main.c', 'mounts.c', 'spare.c', 'stock.c',
  'cache.c', 'checkpoint.c', 'checkpoint_streams.c', 'image_view.c',
  'freezer.c', 'members.c', 'quota.c', 'upkeep.c', 'usage.c',
)
jail_dependencies = [archive, store, wire, dependency('libseccomp')]
