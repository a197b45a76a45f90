#include "monitor/prices.h"

#include "base/clock.h"
#include "base/text.h"

#define PRICE_MAX 1e9
#define MODELS_MAX 1000
#define MODEL_NAME_MAX 256

static const char *const keys[] = {
    [FIGURE_AWAKE_MS] = "sandbox_hour",
    [FIGURE_CPU_US] = "cpu_hour",
    [FIGURE_MEMORY_MIB_MS] = "memory_gib_hour",
    "currency",
    "models",
    NULL,
};

static int read_price(const struct yaml *map, const char *key, double *ret, struct error *err)
{
    return yaml_number(yaml_get(map, key), 0, PRICE_MAX, ret, err);
}

static int read_model(const struct yaml *node, json_t *models, struct error *err)
{
    static const char *const kinds[] = { "input", "output", "cache_read", "cache_write", NULL };
    double input = NAN, output = NAN;
    if (!*node->key || strlen(node->key) > MODEL_NAME_MAX)
        return yaml_error(node, err, "a model's name is 1 to %d bytes", MODEL_NAME_MAX);
    if (yaml_check_keys(node, kinds, err) < 0 || read_price(node, "input", &input, err) < 0 ||
        read_price(node, "output", &output, err) < 0)
        return error_code(err);
    if (isnan(input) || isnan(output))
        return yaml_error(node, err, "%s needs the prices of both input and output", node->key);
    double cache_read = input, cache_write = input;
    if (read_price(node, "cache_read", &cache_read, err) < 0 ||
        read_price(node, "cache_write", &cache_write, err) < 0)
        return error_code(err);
    json_t *model = json_pack("{s:f, s:f, s:f, s:f}", "input", input, "output", output,
                              "cache_read", cache_read, "cache_write", cache_write);
    return json_object_set_new(models, node->key, model) < 0 ? error_memory(err) : 0;
}

static int read_models(const struct yaml *node, json_t **ret, struct error *err)
{
    if (node->kind != YAML_MAP)
        return yaml_error(node, err,
                          "models must map names to prices, like mine: {input: 3, output: 15}");
    if (node->count > MODELS_MAX)
        return yaml_error(node, err, "more than %d models", MODELS_MAX);
    cleanup(json_done) json_t *models = json_object();
    for (size_t i = 0; i < node->count; i++)
        if (read_model(node->items[i], models, err) < 0)
            return error_code(err);
    *ret = take_ptr(&models);
    return 0;
}

static int read_currency(const struct yaml *node, struct prices *prices, struct error *err)
{
    const char *code = "";
    if (yaml_text(node, &code, err) < 0)
        return error_code(err);
    if (strspn(code, UPPERCASE) != sizeof(prices->currency) - 1 ||
        !text_copy(prices->currency, sizeof(prices->currency), code))
        return yaml_error(node, err, "currency must be three capital letters, like EUR");
    return 0;
}

int prices_read(const struct yaml *node, struct prices *prices, struct error *err)
{
    const struct yaml *currency = yaml_get(node, "currency"), *models = yaml_get(node, "models");
    if (yaml_check_keys(node, keys, err) < 0 ||
        (currency && read_currency(currency, prices, err) < 0))
        return error_code(err);
    for (size_t i = 0; i < PRICED_FIGURES; i++)
        if (read_price(node, keys[i], &prices->hourly[i], err) < 0)
            return error_code(err);
    return models ? read_models(models, &prices->models, err) : 0;
}

json_t *json_measure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *prices_describe(const struct prices *prices)
{
    cleanup(json_done) json_t *all =
        json_pack("{s:s, s:o}", "currency", prices->currency, "models",
                  prices->models ? json_deep_copy(prices->models) : json_object());
    for (size_t i = 0; i < PRICED_FIGURES; i++)
        if (json_object_set_new(all, keys[i], json_measure(prices->hourly[i])) < 0)
            return NULL;
    return take_ptr(&all);
}

double use_hours(const int64_t *use, enum figure figure)
{
    static const double in_an_hour[USE_FIGURES] = {
        [FIGURE_AWAKE_MS] = HOUR_MS,
        [FIGURE_CPU_US] = HOUR_MS * 1000,
        [FIGURE_MEMORY_MIB_MS] = HOUR_MS * 1024,
        [FIGURE_PREVIEW_MS] = HOUR_MS,
    };
    return (double)use[figure] / in_an_hour[figure];
}

double use_cost(const struct prices *prices, const int64_t *use)
{
    double cost = NAN;
    for (size_t i = 0; i < PRICED_FIGURES; i++)
        if (!isnan(prices->hourly[i]))
            cost = (isnan(cost) ? 0 : cost) + prices->hourly[i] * use_hours(use, i);
    return cost;
}
