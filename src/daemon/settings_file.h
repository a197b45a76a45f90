#pragma once
#include "api/settings.h"

void settings_default(struct settings *ret);

/* Both lay a YAML document over `settings`. An error starts with the file's name and the line. */
must_check int settings_parse(const char *file, const char *data, size_t len,
                              struct settings *settings, struct error *err);
must_check int settings_load(const char *path, struct settings *settings, struct error *err);
