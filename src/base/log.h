/* One line to stderr for each call, with control characters escaped: text from users cannot forge
 * a line. Library code returns errors; only a program's top level and its background loops log. */
#pragma once
#include "base/base.h"

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

struct log_settings {
    bool json;     /* an object on each line, in place of text */
    bool requests; /* a line for each call to the API */
};

/* Call both before any thread starts. */
void log_set_threshold(enum log_level lowest);
void log_set_style(struct log_settings chosen);

struct log_settings log_style(void);

/* Names the request that this thread is serving, or NULL. `id` is borrowed until then. */
void log_set_request(const char *id);

printf_like(2, 3) void log_write(enum log_level level, const char *format, ...);

#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* With no text it is a number; with an empty one it is left out. */
struct log_field {
    const char *name, *text;
    int64_t number;
};

/* `fields` ends in a row of zeros. In text, their values must be single words. */
void log_fields(enum log_level level, const char *message, const struct log_field *fields);
