/* The `prices` section of the settings. bothy has none of its own: one that is not set is NAN. */
#pragma once
#include "base/yaml.h"
#include "metrics/figures.h"

#include <math.h>

#define PRICED_FIGURES FIGURE_PREVIEW_MS /* those before it */

struct prices {
    char currency[4];
    double hourly[PRICED_FIGURES];
    json_t *models; /* as the API shows them, or NULL */
};

#define PRICES_DEFAULT                                                                             \
    {                                                                                              \
        .currency = "USD", .hourly = { NAN, NAN, NAN }                                             \
    }

must_check int prices_read(const struct yaml *node, struct prices *prices, struct error *err);

json_t *prices_describe(const struct prices *prices);

/* One of the first USE_FIGURES, in the unit that it is priced by: an hour, of a core or a GiB. */
double use_hours(const int64_t *use, enum figure figure);

/* `use` holds PRICED_FIGURES. NAN if no price is set. */
double use_cost(const struct prices *prices, const int64_t *use);

/* Null for NAN, and for what a division by nothing gives. */
json_t *json_measure(double value);
