/* Which of the gateway's services a program is to call, and for which model. */
#pragma once
#include "agent/delegate/program.h"
#include "gateway/service.h"

struct provider {
    const struct service *service;
    enum dialect dialect;
    const char *model; /* borrowed from the spec or the service; NULL for the program's choice */
};

/* The first that the tenant may use, that suits the spec's `program`, and that allows its `model`;
 * or its `service`. With no model, the first that the service names. -EINVAL says what is lacking.
 */
must_check int provider_choose(const struct service *all, const char *tenant, const json_t *spec,
                               struct provider *ret, struct error *err);

/* Whether it is OpenAI itself, by key or by subscription. */
bool provider_is_openai(const struct provider *provider);
