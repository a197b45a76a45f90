/* What the commands that work with a lasting server share. */
#pragma once
#include "cli/client/remote.h"
#include "cli/command.h"

#define FLAG_FOR_JSON                                                                              \
    {                                                                                              \
        "--json", NULL, "print the result, or the error, as JSON"                                  \
    }

#define FLAG_FOR_SERVICE                                                                           \
    {                                                                                              \
        "--service", "NAME", "let it use this service, and only those named", true                 \
    }

#define FLAG_FOR_TYPE                                                                              \
    {                                                                                              \
        "--type", "TYPE", "its instance type, from the server's settings"                          \
    }

#define FLAG_FOR_ENV                                                                               \
    {                                                                                              \
        "--env", "KEY=VALUE", "a variable; a bare KEY passes yours on", true                       \
    }

typedef int question(const struct endpoint *server, const struct invocation *in, json_t **ret,
                     struct error *err);

/* Asks, prints the answer as JSON or through `show` (if any), and returns the exit status. */
int ask_and_show(const struct invocation *in, question *ask, void (*show)(const json_t *answer));

/* Reports a failure, and returns `status`; or EXIT_USAGE, if the fault is in what was asked. */
int ask_failed(const struct invocation *in, int status, const struct error *err);

/* The sandbox that the first operand names, in any --session. `server` is filled for it. */
must_check int ask_for_sandbox(const struct invocation *in, struct endpoint *server,
                               struct remote *ret, struct error *err);

/* These set `object[key]` from the flag with that index, if it was given. */
must_check int set_text(json_t *object, const char *key, const struct invocation *in, int flag,
                        struct error *err);
must_check int set_count(json_t *object, const char *key, const struct invocation *in, int flag,
                         struct error *err);
must_check int set_seconds(json_t *object, const char *key, const struct invocation *in, int flag,
                           struct error *err);

/* From each KEY=VALUE. With `inherits`, a bare KEY takes its value from our environment. */
must_check int set_pairs(json_t *object, const char *key, const struct invocation *in, int flag,
                         bool inherits, struct error *err);

/* From texts that end in NULL, such as a repeated flag's. Does nothing if `texts` is NULL. */
must_check int set_list(json_t *object, const char *key, const char **texts, struct error *err);

/* Appends "?NAME=VALUE" or "&NAME=VALUE", unless `value` is NULL. */
void query_add(struct buf *url, const char *name, const char *value);

/* The array `key` of every page, joined. `filters` is an object of query parameters, or NULL. */
must_check int ask_all_pages(const struct endpoint *server, const char *path, const char *key,
                             json_t *filters, json_t **ret, struct error *err);

/* The same, as the one member of an object: what a single page would be. */
must_check int ask_for_list(const struct endpoint *server, const char *path, const char *key,
                            json_t *filters, json_t **ret, struct error *err);

/* These print an answer's "id", and each of its "deleted". */
void show_id(const json_t *answer);
void show_deleted(const json_t *answer);
