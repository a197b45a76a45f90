/* The HTTP API: routes that parse, authorise, call down and format, and do nothing else. */
#pragma once
#include "agent/agent.h"
#include "api/settings.h"
#include "app/deploy.h"
#include "bucket/mounts.h"
#include "catalog/recorder.h"
#include "gateway/budget.h"
#include "gateway/gateway.h"
#include "http/http.h"
#include "lab/lab.h"
#include "monitor/monitor.h"
#include "net/net.h"
#include "preview/preview.h"
#include "remote/remote.h"
#include "run/journal.h"

#define API_KEY_MAX 256

struct api {
    struct engine *engine;
    const struct settings *settings;
    struct recorder *recorder;
    struct journals *journals;
    struct net *net;
    struct previews *previews;
    struct supervisor *supervisor;
    struct deploys *deploys;
    struct gateway *gateway;
    struct budgets *budgets;
    struct remotes *remotes;
    struct mounts *mounts;
    struct lab *lab;
    struct monitor *monitor;
    struct toolkit kit;
    struct agents *agents;
    char key[API_KEY_MAX + 1]; /* the operator's, padded with NULs */
};

/* For http_server.handle, with a `struct api` as the context. */
void api_handle(struct http_request *request, void *context);
