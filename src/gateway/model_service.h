/* A service that is a model provider: see docs/models.md. */
#pragma once
#include "gateway/budget.h"
#include "gateway/model_call.h"
#include "gateway/upstream.h"

#define MODEL_OUTPUT_DEFAULT 32000

enum model_provider {
    PROVIDER_ANTHROPIC,
    PROVIDER_OPENAI,
};

/* From a service's `models`, `max_output_tokens` and `strict`. */
must_check int model_rules_read(const struct yaml *service, struct model_rules *ret,
                                struct error *err);

struct model_visit {
    enum model_provider provider;
    const struct model_rules *rules;
    struct budgets *budgets;
    const struct caller *caller;
    struct budget_scope scope;
    const char *path;         /* below the service's URL in the sandbox */
    struct upstream upstream; /* with the service's own URL, its headers and its secrets */
};

/* For a sandbox that has been granted the service. Always responds, and writes to the audit log. */
void model_serve(const struct model_visit *visit, struct http_request *request);

/* Responds with the provider's form of error, unless a response has begun. -EDQUOT is a spent
 * budget, and -EACCES or -EPERM a refusal. */
void model_fail(enum model_provider provider, struct http_request *request,
                const struct error *err);
