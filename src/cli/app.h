/* What `bothy app`, `bothy deploy` and `bothy build` share. */
#pragma once
#include "cli/client/ask.h"

enum {
    APP_JSON,
    APP_PORT,
    APP_HEALTH,
    APP_CWD,
    APP_ENV,
    APP_START_TIMEOUT,
    APP_FLAGS_END
};

/* clang-format off */
#define APP_FLAGS                                                                                  \
    [APP_JSON] = FLAG_FOR_JSON,                                                                    \
    [APP_PORT] = { "--port", "PORT", "where it listens; it finds this in $PORT" },                 \
    [APP_HEALTH] = { "--health", "PATH", "healthy means that this answers 200 to 399" },           \
    [APP_CWD] = { "--cwd", "DIR", "where it runs, in /workspace" },                                \
    [APP_ENV] = FLAG_FOR_ENV,                                                                      \
    [APP_START_TIMEOUT] = { "--start-timeout", "SECONDS", "how long it has to become healthy" }

#define FLAG_FOR_FOLLOW { "--follow", NULL, "go on printing what comes" }
/* clang-format on */

/* Sets those flags' fields. */
must_check int set_app_fields(json_t *body, const struct invocation *in, struct error *err);

/* Prints the log at `path`, which may have a query, and with --follow never returns but to fail.
 * With --json, gives it instead. */
must_check int print_app_log(const struct endpoint *server, const struct invocation *in,
                             const char *path, json_t **ret, struct error *err);

void show_app_errors(const json_t *answer);

/* The client takes a 422 for a slip in what was typed, and a release that fails is none. */
must_check int release_result(int result, struct error *err);

void show_address(const json_t *deploy);
