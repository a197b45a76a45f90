wire_sources = files('channel.c', 'ferry.c', 'fields.c', 'jail.c', 'packet.c')
wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: base), dependencies: base,
)
