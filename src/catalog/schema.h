#pragma once
#include "base/base.h"

/* Step N takes a catalog from version N to N + 1. A released step is never edited. */
extern const char *const schema_steps[];
extern const int schema_version;
