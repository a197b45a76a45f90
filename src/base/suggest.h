/* "Did you mean": offer each known word, then read `best`. */
#pragma once
#include "base/base.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing has come close */
    size_t distance;
};

void suggestion_offer(struct suggestion *s, const char *word);

/* The one of `known` (ending in NULL) that `name` is probably a slip for, or NULL. */
const char *name_nearest(const char *name, const char *const *known);
