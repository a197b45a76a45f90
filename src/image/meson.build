# Static, so that the daemon starts without loading libraries that it seldom needs.
image_dependencies = [archive, sandbox, dependency('libsodium')]
foreach name : ['z', 'zstd', 'lzma']
  image_dependencies += cc.find_library(name, static: true)
endforeach
image = declare_dependency(
  link_with: static_library(
    'image',
    files(
      'build.c', 'config.c', 'copy.c', 'decompress.c', 'dockerfile.c', 'import.c', 'manifest.c',
      'recipe.c', 'run.c', 'spool.c', 'step.c', 'words.c',
    ),
    dependencies: image_dependencies,
  ),
  dependencies: image_dependencies,
)
