/* The settings' `buckets`: those that the operator lets tenants mount by name. */
#pragma once
#include "base/yaml.h"
#include "bucket/bucket.h"

#define BINDINGS_MAX 1024

struct bindings {
    struct binding *all;
    size_t count;
};

/* Reads secrets, so call it before engine_open(). */
must_check int bindings_read(const struct yaml *node, struct bindings *ret, struct error *err);
void bindings_done(struct bindings *bindings);

/* `ret` borrows from `bindings`. -ENOENT alike if there is none and if it is not the tenant's. */
must_check int bindings_find(const struct bindings *bindings, const char *tenant, const char *name,
                             struct bucket *ret, struct error *err);
