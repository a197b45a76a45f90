/* The `budgets` section of the settings, and tenants' `model_tokens`. */
#pragma once
#include "base/yaml.h"

#define TOKENS_MAX INT64_C(1000000000000000) /* exact in JavaScript too */
#define TOKENS_UNLIMITED (-1)

enum budget_period {
    PERIOD_MONTH,
    PERIOD_DAY,
    PERIOD_FOREVER,
};

struct budget_settings {
    int64_t sandbox_tokens; /* for one that is made with no budget of its own */
    enum budget_period period;
    uint32_t wait_ms;
};

#define BUDGET_SETTINGS_DEFAULT                                                                    \
    {                                                                                              \
        TOKENS_UNLIMITED, PERIOD_MONTH, 30 * 1000                                                  \
    }

must_check int budget_settings_read(const struct yaml *node, struct budget_settings *settings,
                                    struct error *err);

/* A number of tokens, or `unlimited`. Leaves `ret` alone if `node` is NULL. */
must_check int budget_tokens_read(const struct yaml *node, int64_t *ret, struct error *err);
