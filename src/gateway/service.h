/* A service is an upstream that the operator names, with a secret that the daemon adds on the way
 * out. Sandboxes that are granted it call it at its local URL. Fixed once the settings are read. */
#pragma once
#include "base/yaml.h"
#include "gateway/upstream.h"

#define SERVICES_MAX 256
#define SERVICE_NAME_SIZE 49
#define SERVICE_LIST_MAX 256 /* entries in any one of its settings */
#define SERVICE_PREFIX "/services/"
#define SERVICE_PLACEHOLDER "bothy-placeholder"
#define SERVICE_FORMS_MAX 5

struct service {
    const struct service_kind *kind;
    char name[SERVICE_NAME_SIZE];
    char url[sizeof(WIRE_LOCAL_URL SERVICE_PREFIX) + SERVICE_NAME_SIZE]; /* the local one */
    char *upstream;                     /* like `url`, with no final '/' */
    char *header, *credential;          /* the name, and the value; that is NULL with no secret */
    char *forms[SERVICE_FORMS_MAX + 1]; /* the secret, as an upstream might echo it */
    json_t *tenants;                    /* names, or "*" */
    json_t *env;   /* what a sandbox gets. The operator's win over the kind's */
    json_t *rules; /* an object for the kind to fill, shown to tenants */
    void *own;     /* the kind's, for whatever else it needs; never freed */
    bool by_default;
    /* With `intercept` it answers at `upstream` too (see intercept.h), and these are its parts. */
    char host[HOST_NAME_SIZE];
    uint16_t port;
    const char *base; /* the path, "" or more; NULL without `intercept` */

    struct service *next;
};

/* A request by a sandbox that has the grant. It has no ambiguous path, and no method override. */
struct service_call {
    const struct service *service;
    struct engine *engine;
    struct budgets *budgets;
    const struct caller *caller;
    struct http_request *request;
    bool by_name;     /* it came to the upstream's own name, and not to the local URL */
    const char *path; /* below the service's URL, in the normal form of service_path.h */
    /* Ready to be sent: the URL, the credential, the redaction. A kind may change it. */
    struct upstream upstream;
};

struct service_kind {
    const char *name;
    const char *const *keys;                  /* its own settings; ends in NULL */
    const char *upstream, *header, *username; /* optional defaults */
    /* Reads those from the service's `node`, into `rules`, `env` or `own`. The rest is filled. */
    int (*read)(struct service *service, const struct yaml *node, struct error *err);
    /* Checks the request, and ends in one of the two functions below, or does as they do. */
    void (*serve)(struct service_call *call);
    /* Optional: for variables that depend on those of other services. */
    void (*add_env)(const struct service *service, json_t *env);
    /* Optional: tells the client of a refusal in the form that it will show. */
    void (*refuse)(struct http_request *request, int status, const char *message);
};

/* The table of kinds is in service_settings.c. */
extern const struct service_kind service_kind_http, service_kind_git;
extern const struct service_kind service_kind_anthropic, service_kind_openai;

/* Both respond, and add to the audit log. The first returns as upstream_forward() does. */
int service_forward(struct service_call *call, struct error *err);
printf_like(3, 4) void service_refuse(struct service_call *call, int status, const char *format,
                                      ...);

/* Reads the setting `services`, secrets and all, as a list. Before engine_open(). */
must_check int services_read(const struct yaml *node, struct service **ret, struct error *err);

/* For kinds: a list of texts, or one, as an array; `fallback` alone if `node` is NULL. */
must_check int service_read_texts(const struct yaml *node, const char *fallback, json_t **ret,
                                  struct error *err);

/* Checks what no kind allows, completes `call`, and hands it to its kind. `path` is as it came. */
void service_serve(struct service_call *call, const char *path);

bool service_is_for(const struct service *service, const char *tenant);

/* NULL unless there is one of that name which the tenant may use. */
const struct service *service_find(const struct service *all, const char *tenant, const char *name);

/* What a tenant is told of it: nothing secret. */
json_t *service_describe(const struct service *service);
