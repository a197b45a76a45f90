/* The JSON report of a repair, as docs/repair.md describes it. */
#pragma once
#include "repair/repair.h"

/* NULL if memory ran out. */
json_t *repair_report(const struct repair *repair);
