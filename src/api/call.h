/* What a route's handler is given, and the few steps that handlers share. */
#pragma once
#include "api/settings.h"
#include "http/http.h"
#include "sandbox/sandbox.h"

#define CALL_PARAMS_MAX 4

struct call {
    struct http_request *request;
    struct engine *engine;
    const struct settings *settings;
    const char *tenant; /* NULL on a public route */
    struct call_param {
        const char *name; /* lies in the route's pattern, so it ends at '/' or NUL */
        struct buf value;
    } params[CALL_PARAMS_MAX];
};

/* A handler responds and returns 0, or returns an error and leaves the response to the dispatcher,
 * which picks the status by the errno (see failure.c). An error after a response has begun cuts the
 * connection. */
typedef int route_handler(struct call *call, struct error *err);

/* The decoded value of the pattern's `:name` or `*name`. Never NULL. */
const char *call_param(const struct call *call, const char *name);

/* The query parameter `name`, which is true or false; false if absent. */
must_check int call_query_flag(const struct call *call, const char *name, bool *ret,
                               struct error *err);

/* Reads the body as a JSON object (see fields.h). No body at all counts as {}. */
must_check int call_read_object(struct call *call, json_t **ret, struct error *err);

/* The sandbox that `:sandbox` names. If there is none, the first fails with -ENOENT, and the second
 * starts one of that name. */
must_check int call_find_sandbox(const struct call *call, struct sandbox **ret, struct error *err);
must_check int call_ensure_sandbox(const struct call *call, struct sandbox **ret,
                                   struct error *err);

/* 200 {"ok":true} */
void call_respond_ok(struct call *call);
