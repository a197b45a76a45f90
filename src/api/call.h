/* What a route's handler is given, and the few steps that handlers share. */
#pragma once
#include "api/settings.h"
#include "catalog/recorder.h"
#include "http/http.h"
#include "remote/remote.h"
#include "sandbox/sandbox.h"

#define CALL_PARAMS_MAX 4

struct api;
struct bearer;
struct e2b_row;
struct lab_visit;
struct shift;

struct call {
    const struct api *api; /* for the parts of the server that have no member here */
    struct http_request *request;
    struct engine *engine;
    const struct settings *settings;
    struct recorder *recorder;
    struct shift *shift;
    const char *tenant; /* NULL on a public route */
    bool is_operator;
    bool must_not_wake;            /* `Bothy-Wake: false`, for a WebSocket, which has no headers */
    const struct bearer *bearer;   /* on a route that takes a key */
    const struct lab_visit *visit; /* for ACCESS_LAB_COOKIE */
    struct sandbox *sandbox;       /* for E2B's in-sandbox routes; the dispatcher releases it */
    const struct e2b_row *e2b;     /* likewise */
    struct call_param {
        const char *name; /* lies in the route's pattern, so it ends at '/' or NUL */
        struct buf value;
    } params[CALL_PARAMS_MAX];
    struct remote_draft made_remote; /* goes again if the handler fails */
    bool told_recovery;

    /* For the audit log. */
    const char *key_id;
    char sandbox_id[ID_SIZE];       /* set by the functions below that find one */
    char detail[AUDIT_DETAIL_SIZE]; /* see call_note() */
    int exit_code;                  /* a handler sets it once its command has ended; else -1 */
    const char *failure;            /* and this to the `code` of an error that it streamed itself */
};

/* A handler responds and returns 0, or returns an error and leaves the response to the dispatcher,
 * which picks the status by the errno (see failure.c). An error after a response has begun cuts the
 * connection. */
typedef int route_handler(struct call *call, struct error *err);

/* The decoded value of the pattern's `:name` or `*name`. Never NULL. */
const char *call_param(const struct call *call, const char *name);

/* Says in the audit log what the call was about: a path, a program's name. Never arguments,
 * variables or contents, which may be secret. */
printf_like(2, 3) void call_note(struct call *call, const char *format, ...);

/* Whether the request's header `name` holds `word`, in any case. */
bool call_header_has(const struct call *call, const char *name, const char *word);

/* The query parameter `name`, which is true or false; false if absent. */
must_check int call_query_flag(const struct call *call, const char *name, bool *ret,
                               struct error *err);

/* The same for a whole number up to `max`. If it is absent, `ret` is left as it was. */
must_check int call_query_count(const struct call *call, const char *name, uint64_t max,
                                uint64_t *ret, struct error *err);

/* Reads the body as a JSON object (see fields.h). No body at all counts as {}. */
must_check int call_read_object(struct call *call, json_t **ret, struct error *err);

/* Notes the call's sandbox for the audit log, and tells the client if it has lost files. */
void call_found(struct call *call, const struct sandbox *sandbox);

/* The sandbox that `:sandbox` names. If there is none, the first fails with -ENOENT, and the second
 * starts one of that name; both only if it has the form of the bridge's ids, and else -EINVAL. */
must_check int call_find_sandbox(struct call *call, struct sandbox **ret, struct error *err);
must_check int call_ensure_sandbox(struct call *call, struct sandbox **ret, struct error *err);

/* Fails with -EINVAL unless `:sandbox` has that form. */
must_check int call_check_id(const struct call *call, struct error *err);

/* Creates or gets a sandbox for the call's tenant, whom it puts in `spec`. */
must_check int call_create_sandbox(struct call *call, struct sandbox_spec *spec,
                                   struct sandbox **ret, struct error *err);

/* The query, as an object of strings. `names` ends in NULL, and one that ends in '.' stands for all
 * that start so. Any other is refused: a misspelt filter must not select everything. */
must_check int call_read_query(const struct call *call, const char *const *names, json_t **ret,
                               struct error *err);

/* 200 {"ok":true} */
void call_respond_ok(struct call *call);
