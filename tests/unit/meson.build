cmocka = dependency('cmocka', required: false, disabler: true)

# test_NAME.c, and the layer that it links. `meson test` builds them; `make` does not.
unit_tests = [
  ['base', base],
  ['figures', metrics],
  ['wire', wire],
  ['filter', filter],
  ['filter_programs', [filter, policies]],
  ['store', store],
  ['catalog', catalog],
  ['db', catalog],
  ['editing', editing],
  ['yaml', base],
  ['compare', repair],
  ['diff', base],
  ['reply', repair],
  ['results', repair],
  ['http', http],
  ['models', gateway],
  ['chat', model],
  ['history', agent],
  ['relay', http],
  ['policy', net],
  ['station', net],
  ['preview', preview],
  ['settings', daemon],
  ['workspace_path', api],
  ['multipart', api],
  ['typed_command', api],
  ['openapi', api],
  ['services', gateway],
  ['bucket', bucket],
  ['depot', sandbox],
  ['tar', archive],
  ['app_errors', app],
  ['limits', api],
  ['corpus', fuzz],
]
foreach t : unit_tests
  test(t[0], executable(
    'test_' + t[0], 'test_' + t[0] + '.c', dependencies: [cmocka, t[1]], build_by_default: false,
  ))
endforeach
