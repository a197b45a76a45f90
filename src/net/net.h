/* The sandboxes' way out. Safe from any thread once started. */
#pragma once
#include "catalog/recorder.h"
#include "http/http.h"
#include "net/settings.h"
#include "net/station.h"

struct net;

/* What the layers above serve to sandboxes. The functions are optional. */
struct net_hooks {
    void *context;
    /* A request for WIRE_LOCAL_URL itself. Comes whatever the sandbox's policy. */
    void (*serve)(void *context, const struct caller *caller, struct http_request *request);
    /* A connection to a named host that policy allows, before any of it is read or anything is
     * dialled. Returns false to leave it alone; or serves it to its end, and closes `fd`. */
    bool (*intercept)(void *context, const struct caller *caller, const char *host, uint16_t port,
                      int fd);
    /* False if intercept() is sure to leave that connection alone. The proxy then dials before it
     * answers CONNECT, and so can say why a host cannot be reached. */
    bool (*intercepts)(void *context, const struct caller *caller, const char *host, uint16_t port);
};

/* All that it points to is borrowed for the process's life. */
struct net_config {
    const struct net_settings *settings;
    const struct tenant_config *tenants, *tenant_defaults;
    size_t tenant_count;
    const struct net_hooks *hooks; /* may be filled in until engine_start() */
    unsigned calls_max;            /* see station.h */
};

/* Before engine_start(). */
must_check int net_start(struct engine *engine, struct recorder *recorder,
                         const struct net_config *config, struct net **ret, struct error *err);

/* Saves the counters, for a server that is about to exit. */
void net_stop(struct net *net);

/* Whether `value` may be the `network` of one of that tenant's sandboxes: -EINVAL if it is
 * malformed, -EACCES if it asks for what the ceiling refuses. Store it with sandbox_set_access().
 */
must_check int net_check_policy(const struct net *net, const char *tenant, const json_t *value,
                                struct error *err);

/* {"network", "ceiling", "counters", "decisions"} */
must_check int net_describe(struct net *net, struct sandbox *sandbox, json_t **ret,
                            struct error *err);

/* Who chose a destination, which decides what it is checked against. */
struct chooser {
    const char *tenant;  /* NULL for the operator, whom neither guard nor ceiling binds */
    const char *sandbox; /* optional, and awake: its policy applies too, and it is charged */
};

/* A blocking TCP socket to `host`, a name or an address, through the operator's proxy if there is
 * one. -EACCES, saying why, if it is refused; -EHOSTUNREACH if it cannot be resolved or reached.
 * It was connected by one non-blocking connect() and a poll, so that Linux lets a second connect()
 * succeed and do nothing: libcurl 7.88 makes one on a socket that it is handed. */
must_check int net_dial(struct net *net, struct chooser chooser, const char *host, uint16_t port,
                        struct error *err);

/* Adds an entry to the audit log. `operation` and `result` must last for ever. A sandbox that
 * causes very many has some only counted. */
printf_like(5, 6) void net_audit(struct net *net, const struct caller *caller,
                                 const char *operation, const char *result, const char *detail,
                                 ...);

/* The operator's extra certificate authorities, as PEM; "" if there are none. */
const char *net_authorities(const struct net *net);
