/* One line to stderr for each call, with control characters escaped: text from users cannot forge
 * a line. Library code returns errors; only a program's top level and its background loops log. */
#pragma once
#include "base/base.h"

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

/* Call before any thread starts. */
void log_set_threshold(enum log_level lowest);

printf_like(2, 3) void log_write(enum log_level level, const char *format, ...);

#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
