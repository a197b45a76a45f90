/* Git remotes that the server keeps for its tenants. Each is a bare repository in an offline
 * sandbox of its own, and is nothing besides that sandbox: git never runs on the host.
 *
 * Errors besides those of sandbox.h:
 *   -ENOPKG     the host has no git
 *   -EREMOTEIO  git failed */
#pragma once
#include "gateway/gateway.h"
#include "sandbox/inventory.h"

#define REMOTE_NAME_MAX 100
#define REMOTE_SUFFIX ".git"       /* in URLs */
#define REMOTE_ACCESS "git_remote" /* the member of a sandbox's access */

struct remote_settings {
    uint32_t max_per_tenant;
    uint32_t max_size_mb;
};

#define REMOTE_SETTINGS_DEFAULT ((struct remote_settings){ 1000, 2048 })

struct remotes;

/* Before engine_start(). */
struct remotes *remotes_start(struct engine *engine, struct net *net, struct gateway *gateway,
                              struct remote_settings settings);

/* A remote that a call has made, to be taken back if the call then fails. Starts zeroed. */
struct remote_draft {
    char id[ID_SIZE]; /* empty if it has made none */
    unsigned finds;
};

/* Deletes it, unless any of the tenant's has been looked up meanwhile, as this one may have. */
void remote_withdraw(struct remotes *remotes, const char *tenant, const struct remote_draft *draft);

/* Both give a handle on the remote's sandbox. The first takes an id too, and either with
 * REMOTE_SUFFIX. The second makes the remote if need be: -EXFULL if the tenant has too many. */
must_check int remote_find(struct remotes *remotes, const char *tenant, const char *name,
                           struct sandbox **ret, struct error *err);
must_check int remote_ensure(struct remotes *remotes, const char *tenant, const char *name,
                             struct remote_draft *draft, struct sandbox **ret, struct error *err);

must_check int remote_list(struct remotes *remotes, struct sandbox_selection selection,
                           struct inventory *ret, struct error *err);

/* The value of REMOTE_ACCESS that lets a sandbox reach a remote, which is made if need be. Any
 * value that is not an object lets it reach none. */
must_check int remote_grant(struct remotes *remotes, const char *tenant, const char *name,
                            bool read_only, struct remote_draft *draft, json_t **ret,
                            struct error *err);

/* {"name", "read_only", "url"}, or null. NULL if memory ran out. */
json_t *remote_grant_describe(const json_t *grant);

struct remote_request {
    struct http_request *http;
    const char *tenant, *name;
    const char *endpoint; /* what follows the remote's URL: "/info/refs" */
    bool read_only;
};

/* Answers one request of git's smart HTTP protocol, from a caller who may have that remote. A
 * failure is answered too, in the plain text that git shows, and `ret_failure` is then its code.
 * All but -EREMOTE, which is returned. */
must_check int remote_serve(struct remotes *remotes, const struct remote_request *request,
                            const char **ret_failure, struct error *err);
