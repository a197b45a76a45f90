/* What one repair spends on a model, and may still spend. Safe from any thread. */
#pragma once
#include "gateway/budget.h"
#include "model/model.h"

#include <pthread.h>

struct spending {
    int64_t input, output, calls;
    bool estimated; /* some call was cut short, or its provider gave no counts */
};

struct purse {
    int64_t limit;           /* of tokens in all; 0 for none */
    struct budgets *budgets; /* optional: charged too, for `payer` */
    struct budget_scope payer;

    pthread_mutex_t lock;
    int64_t held; /* for calls under way */
    struct spending spent;
};

/* model_complete(), paid for, with the reply's length lowered to what can be afforded. -ENODATA if
 * too little is left to ask at all. */
must_check int purse_complete(struct purse *purse, const struct model *model,
                              const struct model_request *request, struct model_reply *ret,
                              struct error *err);
