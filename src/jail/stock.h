/* The spares that wait for a start. */
#pragma once
#include "jail/spare.h"

/* A spare of the group, made now if none is waiting. It stays in the stock until it is started. */
must_check int stock_take(const struct jail *jail, const char *group, struct spare **ret,
                          struct error *err);

/* Makes one if that is due. Returns when to call it next. */
int64_t stock_refill(const struct jail *jail);
