#pragma once
#include "base/base.h"

int schema_version(void);

/* The SQL that takes a catalog from version `from` to the next. A released step is never edited. */
const char *schema_step(int from);

/* For schema.c alone. */
extern const char *const schema_early_steps[];
extern const int schema_early_count;
