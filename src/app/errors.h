/* Finds errors in a program's output, which is not trusted: Python's tracebacks, Node's stacks, and
 * what compilers and Vite report. */
#pragma once
#include "base/json.h"

#define APP_ERRORS_MAX 50
#define APP_ERROR_LINE_MAX 1000
#define APP_ERROR_DETAIL_MAX (4 * KIB)

/* Adds those in the UTF-8 `text` to the array `errors`, as docs/apps.md shows them, with the latest
 * seen at the end. One that differs from another only in times, addresses and colours is counted
 * as that. Returns how much of `text` it is done with: all if `whole`, and else not a line or a
 * traceback that has yet to end. */
must_check ssize_t errors_gather(json_t *errors, const char *text, size_t len, bool whole,
                                 struct error *err);
