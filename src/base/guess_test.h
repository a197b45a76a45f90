/* A project's test command, by the look of its files. */
#pragma once
#include "base/base.h"

/* Whether a file that `glob` covers holds `text`, which may be NULL for any. A text that starts a
 * line may also start the file. */
typedef bool sign_finder(const void *context, const char *glob, const char *text);

/* NULL if no tests are recognised. */
const char *guess_test(sign_finder *shows_sign, const void *context);
