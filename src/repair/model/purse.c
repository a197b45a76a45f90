#include "repair/model/purse.h"

#include "base/lock.h"
#include "base/text.h"

#define BYTES_PER_TOKEN 3 /* code runs at about 3.5, so this errs on the dear side */
#define REPLY_TOKENS_LEAST 64

static int64_t tokens_in(size_t bytes)
{
    return (int64_t)((bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN);
}

static int hold(struct purse *purse, struct budget_ask *ask, struct error *err)
{
    HOLD(&purse->lock);
    if (purse->limit) {
        int64_t left = purse->limit - purse->spent.input - purse->spent.output - purse->held;
        if (left < ask->input + ask->least_cap)
            return error_set(err, ENODATA,
                             "a call needs about %jd tokens, and %jd of the run's %jd are left",
                             (intmax_t)(ask->input + ask->least_cap), (intmax_t)MAX(left, 0),
                             (intmax_t)purse->limit);
        ask->cap = MIN(ask->cap, left - ask->input);
    }
    purse->held += ask->input + ask->cap;
    return 0;
}

static void settle(struct purse *purse, const struct budget_ask *ask, const struct spending *cost)
{
    HOLD(&purse->lock);
    purse->held -= ask->input + ask->cap;
    purse->spent.input += cost->input;
    purse->spent.output += cost->output;
    purse->spent.calls += cost->calls;
    purse->spent.estimated |= cost->estimated;
}

/* A refusal is free. A call that we left has at least been read. */
static struct spending cost_of(int result, int64_t input, const struct model_reply *reply)
{
    if (result == -EIO)
        return (struct spending){ .calls = 1 };
    if (reply->input_tokens || reply->output_tokens)
        return (struct spending){ reply->input_tokens, reply->output_tokens, 1 };
    return (struct spending){ input, tokens_in(reply->text.len), 1, .estimated = true };
}

static bool was_cancelled(void *context)
{
    const struct model_request *request = context;
    return request->cancelled(request->context);
}

static int call(struct purse *purse, const struct model *model, struct model_request *request,
                const struct budget_ask *ask, struct model_reply *ret, struct spending *ret_cost,
                struct error *err)
{
    struct budget_hold held = { .cap = ask->cap };
    int result =
        purse->budgets ? budget_reserve(purse->budgets, &purse->payer, ask, &held, err) : 0;
    if (result == -EDQUOT || result == -EAGAIN)
        return error_set(err, ENODATA, "%s", err->message);
    if (result < 0)
        return result;

    request->capped = purse->limit || held.cap < request->max_tokens;
    request->max_tokens = (unsigned)held.cap;
    result = model_complete(model, request, ret, err);
    *ret_cost = cost_of(result, ask->input, ret);
    struct token_use use = { .input = ret_cost->input, .output = ret_cost->output };
    if (ret_cost->estimated)
        use = (struct token_use){ .unmetered = token_use_total(&use) };
    if (purse->budgets && budget_settle(purse->budgets, &held, &use, err) < 0)
        return error_code(err);
    return result;
}

int purse_complete(struct purse *purse, const struct model *model,
                   const struct model_request *request, struct model_reply *ret, struct error *err)
{
    struct model_request afforded = *request;
    struct budget_ask ask = {
        .input = tokens_in(strlen(request->system) + strlen(request->prompt)),
        .cap = request->max_tokens,
        .least_cap = REPLY_TOKENS_LEAST,
        .answers = 1,
        .context = &afforded,
        .cancelled = was_cancelled,
    };
    if (hold(purse, &ask, err) < 0)
        return error_code(err);
    struct spending cost = { 0 };
    int result = call(purse, model, &afforded, &ask, ret, &cost, err);
    settle(purse, &ask, &cost);
    return result;
}
