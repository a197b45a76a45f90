/* What the files of this layer share. */
#pragma once
#include "link/link.h"
#include "remote/remote.h"
#include "sandbox/process.h"

#include <pthread.h>

#define FIND_SLOTS 1024

struct remotes {
    struct engine *engine;
    struct net *net;
    struct remote_settings settings;
    pthread_mutex_t making; /* so that the count holds, and a failed one can be taken back */
    pthread_mutex_t finding;
    unsigned finds[FIND_SLOTS]; /* how often remotes have been found, by a hash of their tenant */
    struct gateway_route route;
    struct sandbox_observer observer;
    struct link_service finder, server; /* for other nodes' sandboxes */
};

/* grant.c */

void remote_grants_start(struct remotes *remotes, struct gateway *gateway);

/* body.c */

typedef int byte_sink(void *context, const char *data, size_t len, struct error *err);

/* Passes on a request's body, out of gzip if it is in that. -EMSGSIZE past `limit` bytes. */
must_check int body_pour(struct http_request *request, uint64_t limit, byte_sink *sink,
                         void *context, struct error *err);

/* repository.c */

struct job {
    const char *args[3];     /* see repository.sh */
    const struct buf *input; /* optional */
    bool version_2;
    bool writes;                 /* so it is left to finish if its caller goes */
    struct http_request *client; /* optional: whose going ends the wait */
    byte_sink *output;           /* optional */
    void *context;
};

must_check int repository_run(struct sandbox *remote, const struct job *job, struct error *err);

/* smart_http.c */

/* Answers with the error, or if it is too late for that, logs it. Returns its code. */
const char *git_refuse(struct http_request *request, const struct error *why);

/* The first code that goes with the status of another node's answer. NULL for 200. */
const char *git_failure_of(int status);
