/* Arguments near those of the public checks. Nobody knows the right answers to them, but they tell
 * apart patches that the checks cannot, and show up those that break what used to work. */
#pragma once
#include "repair/task/task.h"

#define VARIATIONS_MAX 256

struct variations {
    char *args[VARIATIONS_MAX]; /* value text */
    size_t count;
};

/* The same checks give the same variations. */
must_check int variations_make(const struct checks *checks, struct variations *out,
                               struct error *err);
void variations_done(struct variations *variations);
