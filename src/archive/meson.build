# Static, so that only the tar code is linked, and none of the compressors' libraries is loaded.
# It takes --gc-sections to drop the other formats, which the tar writer's neighbours refer to.
libarchive_static = declare_dependency(
  dependencies: cc.find_library('archive', static: true, has_headers: 'archive.h'),
  link_args: [
    '-Wl,--gc-sections',
    '-Wl,--wrap=iconv_open,--undefined=__wrap_iconv_open', # see no_iconv.c
  ],
)
archive_sources = files('no_iconv.c', 'pack.c', 'read.c', 'target.c', 'unpack.c', 'whiteout.c')
archive = declare_dependency(
  link_with: static_library('tar', archive_sources, dependencies: [base, libarchive_static]),
  dependencies: [base, libarchive_static],
)
