#include "gateway/budget_settings.h"

#include "base/text.h"

#define WAIT_MAX_S 600

int budget_tokens_read(const struct yaml *node, int64_t *ret, struct error *err)
{
    const char *text = NULL;
    uint64_t tokens;
    if (yaml_text(node, &text, err) < 0)
        return error_code(err);
    if (!text)
        return 0;
    if (streq(text, "unlimited"))
        *ret = TOKENS_UNLIMITED;
    else if (text_to_u64(text, TOKENS_MAX, &tokens))
        *ret = (int64_t)tokens;
    else
        return yaml_error(node, err, "%s must be a whole number up to %lld, or unlimited",
                          node->key, (long long)TOKENS_MAX);
    return 0;
}

static int read_period(const struct yaml *node, enum budget_period *ret, struct error *err)
{
    static const char *const names[] = {
        [PERIOD_MONTH] = "month",
        [PERIOD_DAY] = "day",
        [PERIOD_FOREVER] = "forever",
    };
    const char *text = names[*ret];
    if (yaml_text(node, &text, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(text, names[i])) {
            *ret = (enum budget_period)i;
            return 0;
        }
    return yaml_error(node, err, "period must be month, day or forever");
}

int budget_settings_read(const struct yaml *node, struct budget_settings *settings,
                         struct error *err)
{
    static const char *const keys[] = { "sandbox_tokens", "period", "wait_s", NULL };
    double wait_s = settings->wait_ms / 1000.0;
    if (yaml_check_keys(node, keys, err) < 0 ||
        budget_tokens_read(yaml_get(node, "sandbox_tokens"), &settings->sandbox_tokens, err) < 0 ||
        read_period(yaml_get(node, "period"), &settings->period, err) < 0 ||
        yaml_number(yaml_get(node, "wait_s"), 0, WAIT_MAX_S, &wait_s, err) < 0)
        return error_code(err);
    settings->wait_ms = (uint32_t)(wait_s * 1000);
    return 0;
}
