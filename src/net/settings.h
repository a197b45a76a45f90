/* The operator's settings under `network:`. What they hold lasts for the process's life. */
#pragma once
#include "base/yaml.h"
#include "net/policy.h"

#define PROXY_CREDENTIALS_MAX 1024
#define AUTHORITIES_MAX MIB

struct upstream_proxy {
    struct destination at; /* port 0 if there is none */
    char *authorization;   /* the value of Proxy-Authorization, or NULL */
    char *fault;           /* if the environment names one that cannot be used: why */
};

/* Zeroed, they are the defaults. */
struct net_settings {
    json_t *default_policy;                  /* NULL for public */
    struct rules private;                    /* what the guard lets through */
    bool proxy_chosen;                       /* so the environment is not asked */
    struct upstream_proxy proxy, http_proxy; /* the second is for port 80 */
    struct rules no_proxy;
    char *authorities; /* PEM, or NULL */
};

/* Reads the files that the section names, too. */
must_check int net_settings_read(const struct yaml *node, struct net_settings *settings,
                                 struct error *err);

/* Adds the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY describe, unless one was chosen. */
void net_settings_read_environment(struct net_settings *settings);

/* A tenant's ceiling, in the form of a sandbox's `network`. */
must_check int net_policy_read(const struct yaml *node, json_t **ret, struct error *err);

/* For `engine_config.default_access`. NULL if memory ran out. */
json_t *net_default_access(const struct net_settings *settings);
